# `make test-vm`: hardware counters, systemd, hotplug, modules and sysctls, in an emulated arm64
# guest. VM_TESTS=REGEX picks tests by name. See tests/vm/README.md.

VM := $(abspath $(BUILD))/vm
VM_RECIPE := tests/vm/make-root tests/vm/init tests/vm/packages
VM_ROOT := $(VM)/root-$(shell cat $(VM_RECIPE) /etc/os-release 2>/dev/null | sha256sum | cut -c-12)
VM_SYSROOT := $(VM_ROOT)/sysroot
VM_FILES := $(VM)/files
VM_PROGRAMS := $(addprefix $(VM)/build/tests/daemon/programs/,calls odd_frames generate kernel_code waiter)

# The host's flags and sanitizers are not for the guest.
VM_BUILD_FLAGS = BUILD=$(VM)/build SANITIZE= CPPFLAGS= LDFLAGS= LDLIBS= CFLAGS='-O2 -g' \
	CC='aarch64-linux-gnu-gcc --sysroot=$(VM_SYSROOT)' AR=aarch64-linux-gnu-ar \
	PKG_CONFIG='env PKG_CONFIG_SYSROOT_DIR=$(VM_SYSROOT) PKG_CONFIG_PATH= \
	PKG_CONFIG_LIBDIR=$(VM_SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(VM_SYSROOT)/usr/share/pkgconfig \
	pkg-config'

$(VM_ROOT)/root.img:
	rm -rf $(VM)
	tests/vm/make-root $(VM_ROOT)

$(BUILD)/vm-workload: $(BUILD)/obj/tests/vm/workload.o
	$(CC) $(ALL_LDFLAGS) -o $@ $^

.PHONY: vm-files test-vm
vm-files: $(VM_ROOT)/root.img $(BUILD)/tests/vm/Small.class
	rm -rf $(VM_FILES)
	$(MAKE) --no-print-directory $(VM_BUILD_FLAGS) DESTDIR=$(VM_FILES) PREFIX=/usr install \
		$(VM)/build/vm-workload $(VM_PROGRAMS)
	install -D $(VM)/build/vm-workload $(VM_FILES)/opt/tests/workload
	cp $(VM_PROGRAMS) tests/vm/guest/* tests/daemon/runtimes/scripts/* schema/everprof.xsd \
		$(BUILD)/tests/vm/Small.class $(VM_FILES)/opt/tests
	install -D -m 644 -t $(VM_FILES)/etc/systemd/system tests/vm/guest-tests.service

test-vm:
	@scripts/install-packages build vm
	@echo "Building for the guest..." >&2
	+@$(SUBMAKE_PARALLEL) all
	+@$(SUBMAKE_PARALLEL) vm-files
	@TEST_TIMEOUT=1500 VM_ROOT=$(VM_ROOT) VM_FILES=$(VM_FILES) VM_TESTS='$(VM_TESTS)' $(RUN_TESTS) tests/vm/boot

test-heavy: test-vm
