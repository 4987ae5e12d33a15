# The dashboard is bundled into build/web, whatever $(BUILD) is, and embedded by dashboard.c.
WEB := collector/web
WEB_BIN := $(WEB)/node_modules/.bin
WEB_SOURCES := $(shell find $(WEB)/src -type f)
WEB_BUNDLER := $(WEB)/node_modules/.bundler-installed
WEB_TOOLS := $(WEB)/node_modules/.tools-installed

$(WEB_BUNDLER): $(WEB)/package-lock.json
	@echo "Installing the dashboard's packages with npm ci into $(@D)"
	@cd $(WEB) && npm ci --omit=dev --loglevel=error >/dev/null
	@touch $@

# npm ci empties node_modules, so this waits until the bundler has finished with it.
$(WEB_TOOLS): $(WEB)/package-lock.json | build/web/app.js
	@echo "Installing the dashboard's linters and browser driver with npm ci into $(@D)"
	@cd $(WEB) && npm ci --include=dev --loglevel=error >/dev/null
	@touch -r $< $(WEB_BUNDLER)
	@touch $@

# Writes app.css too. The licences of Preact and uPlot ask to travel with their code.
build/web/app.js: $(WEB_SOURCES) $(WEB)/tsconfig.json $(WEB_BUNDLER)
	@echo "  WEB   $@"
	@$(WEB_BIN)/esbuild $(WEB)/src/main.tsx --bundle --minify --target=es2022 \
		--log-level=warning --outfile=$@
	@for package in preact uplot; do \
		echo "/* $$package"; cat $(WEB)/node_modules/$$package/LICENSE; echo "*/"; done >>$@

$(call objects,$(WEB)/dashboard.c): build/web/app.js $(WEB)/index.html $(WEB)/icon.svg

WEB_CHECKED := $(WEB)/src $(wildcard tests/browser)
WEB_PRETTIER := $(WEB_BIN)/prettier --print-width 100 --log-level warn $(WEB_CHECKED)

.PHONY: lint-web format-web
LINT_NEEDS += lint-web
lint-web: $(WEB_TOOLS)
	@echo "  TSC   $(WEB_CHECKED)"
	@$(WEB_BIN)/tsc --strict --project $(WEB)
	@echo "  LINT  $(WEB_CHECKED)"
	@$(WEB_BIN)/eslint --config $(WEB)/eslint.config.mjs --max-warnings 0 $(WEB_CHECKED)
	@$(WEB_PRETTIER) --check

FORMAT_NEEDS += format-web
format-web: $(WEB_TOOLS)
	@$(WEB_PRETTIER) --write
