# `make help` and `make compile_commands.json`.

# Prints the tables of CONTRIBUTING.md, without their markup.
.PHONY: help
help:
	@sed -E '/^\|[^-]/!d; s/\[([^]]*)\]\([^)]*\)/\1/g' CONTRIBUTING.md | awk -F ' *[|] *' \
		'$$2 !~ /^`/ { gsub(/`/, ""); printf "%s%s:\n", gap, $$2; gap = "\n"; next } \
		{ gsub(/`/, ""); printf "  %-28s %s\n", $$2, $$3 }'

json_string = "$(subst ",\",$(subst \,\\,$(1)))"
compile_command = {"directory": $(call json_string,$(CURDIR)), "file": "$(1)", \
	"command": $(call json_string,$(CC) $(ALL_CPPFLAGS) -idirafter lib $(ALL_CFLAGS) -c $(1))}

ALL_SOURCES = $(sort $(shell find daemon kernel-interface lib tools tests bench demo examples -name '*.c' \
	! -name '*.bpf.c'))

# Phony, since sources come and go. Every file gets the common flags.
.PHONY: compile_commands.json
compile_commands.json: $(BUILD)/generated/tools/export/pprof.pb-c.h
	@$(file >$@)$(foreach source,$(ALL_SOURCES),$(file >>$@,$(call compile_command,$(source))))
	@sed -i '1s/^/[/; $$!s/$$/,/; $$s/$$/]/' $@
