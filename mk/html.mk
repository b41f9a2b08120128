# The pages of `--format html`: their sources, their test in a browser, and their linters.

# Embedded with .incbin.
$(BUILD)/obj/tools/html/page.o: $(wildcard $(addprefix tools/html/assets/*.,html css js))

.PHONY: test-browser lint-javascript
test-heavy: test-browser
test-browser: all $(BUILD)/tests/tools/make_store
	@$(RUN_TESTS) tests/tools/html/test_browser.py

# Debian's own Node.js has this search path built in; others need to be told.
lint-javascript:
	@NODE_PATH=/usr/share/nodejs /usr/bin/eslint --format unix tools/html/assets
	@/usr/bin/tsc --project tools/html/assets
