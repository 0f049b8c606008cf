import unittest

from shelf.internal.index import key


class Key(unittest.TestCase):
    def test_ignores_case(self):
        self.assertEqual(key("Dune"), key("DUNE"))
