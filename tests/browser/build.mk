# The program that tests/e2e/collector/test_dashboard.py drives the browser with.
TEST_NEEDS += build/web/driver.js
build/web/driver.js: $(shell find tests/browser -name '*.ts') $(WEB_SOURCES) $(WEB_TOOLS)
	@$(WEB_BIN)/esbuild tests/browser/driver.ts --bundle --platform=node --format=cjs \
		--packages=external --sourcemap=inline --log-level=warning --outfile=$@
