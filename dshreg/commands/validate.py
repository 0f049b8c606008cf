import argparse
import contextlib
from pathlib import Path

from dshreg import console
from dshreg.commands import options
from dshreg.engine import Engine
from dshreg.errors import NO_VERDICT, PASSED, DshregError
from dshreg.inputs.case import Case
from dshreg.inputs.suite import load_spec
from dshreg.plan.matrix import Matrix, Request, load_matrix
from dshreg.plan.planner import Planner
from dshreg.project import Project
from dshreg.proof import Proof, prove
from dshreg.store import Store
from dshreg.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cases(parser)


def main(args: argparse.Namespace) -> int:
    project = Project.around(Path.cwd())
    request = Request(cases=options.cases_of(args), suite=args.suite, suite_labels=options.uses_suite(args))
    matrix = load_matrix(project, request)
    planner = Planner()
    codes = []
    if matrix.suite and matrix.suite.cause:
        load_spec(matrix.suite.cause)
    engine = Engine(project, planner, Store(project.store), request)
    with contextlib.closing(planner.repositories), contextlib.closing(engine):
        for case in matrix.cases:
            proof = _validate(engine, matrix, case)
            console.result(f"{one_line(case.id)}: {proof.message}")
            codes.append(proof.code)
    return max(codes, default=PASSED)  # no verdict outweighs a failure


def _validate(engine: Engine, matrix: Matrix, case: Case) -> Proof:
    try:
        baseline, *_ = (engine.planner.config(case, label) for label in matrix.labels_for(case))
        return prove(engine, case, baseline)
    except DshregError as problem:
        console.error(problem)
        return Proof(NO_VERDICT, "cannot run")
