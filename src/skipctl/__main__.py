import os
import sys

# `python -m` puts the working directory first, where a test folder could shadow a package.
if sys.path[0] == os.getcwd():
    del sys.path[0]

from skipctl.cli import main

main()
