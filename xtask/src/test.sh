#!/bin/sh
# Runs every GPU test, and fails without a GPU. Arguments go to each test program:
# `--skip large` leaves out the tests that need about 20 GB.
status=0
for program in @PROGRAMS@; do
    echo "== $program"
    "$(dirname "$0")/tests/$program" --ignored gpu "$@" || status=1
done
exit $status
