"""Print the signature of each public function."""

import ast
from pathlib import Path

for node in ast.parse(Path("shelf/public/api.py").read_text()).body:
    if isinstance(node, ast.FunctionDef):
        print(f"{node.name}({ast.unparse(node.args)})")
