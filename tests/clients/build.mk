# Other projects' clients, which the tests point at the collector: Connect's and Pyroscope's.
CLIENTS_INSTALLED := tests/clients/node_modules/.installed
TEST_NEEDS += $(CLIENTS_INSTALLED)

# Not `npm ci`, which refuses a lock file that lacks buf's builds for other platforms.
$(CLIENTS_INSTALLED): tests/clients/package-lock.json
	@echo "Installing Connect's and Pyroscope's clients with npm into $(@D)"
	@cd tests/clients && npm install --no-save --ignore-scripts --loglevel=error >/dev/null
	@touch $@
