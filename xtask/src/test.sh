#!/bin/sh
# Runs every GPU test, and fails without a GPU. Arguments go to each test program:
# `--skip large` leaves out the tests that need about 20 GB.
# PROGRAMS picks some of the programs, and WRAPPER is a command to run each under.
unpacked=$(mktemp -d) || exit 1
trap 'rm -rf "$unpacked"' EXIT
tar -xJf "$(dirname "$0")/tests.tar.xz" -C "$unpacked" || exit 1
status=0
for program in ${PROGRAMS:-@PROGRAMS@}; do
    echo "== $program"
    $WRAPPER "$unpacked/$program" --ignored gpu "$@" || status=1
done
exit $status
