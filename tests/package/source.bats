#!/usr/bin/env bats
# debian/ agrees with the rest of the tree.

@test "the package asks for every library and tool that the build needs" {
    awk '$1 == "build" && $2 != "gcc" && $2 != "libc6-dev" { print " " $2 "," }' scripts/packages.txt |
        grep -vxFf <(sed 's/ (.*)//' debian/control) | diff /dev/null -
}
