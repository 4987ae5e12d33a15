# A current ClickHouse engine for the tests, from ClickHouse's own npm package.
CHDB_INSTALLED := tests/chdb/node_modules/.installed
TEST_NEEDS += $(CHDB_INSTALLED)

# Not `npm ci`, which refuses a lock file that lacks the engine's builds for other platforms.
$(CHDB_INSTALLED): tests/chdb/package-lock.json
	@echo "Installing a current ClickHouse engine (550 MB) with npm into $(@D)"
	@cd tests/chdb && npm install --no-save --ignore-scripts --loglevel=error >/dev/null
	@touch $@
