# A minimal Debian, booted by systemd-nspawn with no network. It has this host's kernel and
# sysctls, and is thrown away afterwards.
# shellcheck shell=bash

# make_root PACKAGE...: sets TEMPLATE, which is kept until the list or the host's release changes.
make_root() {
    TEMPLATE=$BUILD/deb/root-$(cat /etc/os-release - <<<"$*" | sha256sum | cut -c-12).tar
    [[ ! -e $TEMPLATE ]] || return 0
    rm -f "$BUILD"/deb/root-*.tar
    "${BASH_SOURCE[0]%/*}/../../debian/bootstrap" host "$TEMPLATE.new" --variant=essential \
        --format=tar --include="$*" --dpkgopt=force-unsafe-io
    mv "$TEMPLATE.new" "$TEMPLATE"
}

# inside COMMAND...
inside() {
    nsenter --all --target "$INIT" env -i PATH=/usr/sbin:/usr/bin "$@"
}

has_booted() {
    INIT=$(pgrep -P "$NSPAWN" -x systemd) &&
        [[ $(inside systemctl is-system-running 2>/dev/null) =~ ^(running|degraded)$ ]]
}

# boot FOLDER
boot() {
    systemd-nspawn --quiet --boot --register=no --keep-unit --private-network --link-journal=no \
        --capability=CAP_PERFMON,CAP_SYSLOG,CAP_CHECKPOINT_RESTORE \
        --system-call-filter="perf_event_open bpf" --machine="everprof-test-$$" --console=read-only \
        --directory "$1" </dev/null >"$1.log" 2>&1 3>&- &
    export NSPAWN=$! INIT
    wait_until has_booted || ! cat "$1.log"
}

power_off() {
    [[ -n ${NSPAWN:-} ]] || return 0
    kill "$NSPAWN"
    wait "$NSPAWN" || true
}
