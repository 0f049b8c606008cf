import dshreg

task_regress = dshreg.tasks()
