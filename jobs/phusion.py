"""spark-submit [Spark's options] jobs/phusion.py [the options of `hopscale phusion`]"""

import sys

from hopscale.cli.main import main

main(["phusion", *sys.argv[1:]])
