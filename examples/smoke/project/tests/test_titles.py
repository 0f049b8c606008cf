import unittest
from pathlib import Path


class Titles(unittest.TestCase):
    def test_are_sorted(self):
        titles = Path("titles.txt").read_text(encoding="utf-8").splitlines()
        self.assertEqual(titles, sorted(titles))
