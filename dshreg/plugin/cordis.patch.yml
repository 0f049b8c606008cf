- insert:
    - id: dshreg
      name: dshreg
