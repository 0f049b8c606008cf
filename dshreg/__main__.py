import sys

from dshreg.cli import main

sys.exit(main())
