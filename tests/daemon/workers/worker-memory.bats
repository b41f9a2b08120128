#!/usr/bin/env bats

load ../profiling

# inflate FILE MIB: makes its symbol table and the table's names that large each. They lie in a
# hole, so they take no disk.
inflate() {
    /usr/bin/python3 - "$@" <<'END'
import struct, sys
size = int(sys.argv[2]) << 20
with open(sys.argv[1], "r+b") as file:
    data = file.read()
    (start,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    headers = [start + 64 * i for i in range(count)]
    table = next(at for at in headers if struct.unpack_from("<I", data, at + 4) == (2,))
    names = headers[struct.unpack_from("<I", data, table + 40)[0]]
    end = 1 << 20
    for header in table, names:
        offset, length = struct.unpack_from("<QQ", data, header + 24)
        file.seek(end)
        file.write(data[offset:offset + length])
        file.seek(header + 24)
        file.write(struct.pack("<QQ", end, size // 24 * 24))
        end += size
    file.truncate(end)
END
}

@test "a file that would take a worker past its memory gets no names, and costs no other file its own" {
    ! is_sanitized || skip "workers have no cap under a sanitizer"
    compile huge huge_work
    compile plain plain_work
    inflate huge 240
    start_sampling --app="$PWD/*"
    ./huge 200
    everprof dump
    ./plain 100
    profile
    took 200 'file("huge")'
    took 100 '.symbol == "plain_work"'
    grep "$PWD/huge" "$DAEMON_LOG" | grep memory
    local worker n=0
    for worker in $(pgrep -P "$(pgrep -P "$DAEMON_PID")" everprofd-work); do
        # A worker beside the first ends soon after its job.
        cat "/proc/$worker/status" >worker-status || continue
        (($(awk '/^VmHWM/ { kib = $2 } END { print kib + 0 }' worker-status) < 400 << 10))
        n=$((n + 1))
    done
    ((n > 0))
}
