# `make install` and `make deb`. Each program keeps what ships with it in its dist/ folder.
PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
VERSION := $(shell sed -n 's/.*TALLY_VERSION "\(.*\)"/\1/p' include/tally/base/version.h)

AGENT_COMMANDS := run stat record report diff list doctor
MAN_agent := $(patsubst %,$(BUILD)/man/tally-agent%.1,$(addprefix -,$(AGENT_COMMANDS))) \
	$(BUILD)/man/tally-agent.1
MAN_collector := $(BUILD)/man/tally-collector.1

# A page is the program's own --help, so that the two cannot differ, plus the sections in manual.h2m.
man_page = mkdir -p $(@D) && { printf '[NAME]\n%s \\- ' '$(basename $(@F))'; \
	sed -n 's/^$(basename $(@F)): //p' $(word 2,$^); sed -n '/^\[/,$$p' $(word 2,$^); } >$@.in && \
	help2man --no-info --source='Tally $(VERSION)' --include=$@.in \
	--version-string=$(VERSION) --help-option='$(1) --help' --output=$@ $<

$(BUILD)/man/tally-agent-%.1: $(BUILD)/tally-agent agent/dist/manual.h2m
	@$(call man_page,$*)
	@sed -i 's/^\.TH [^ ]*/.TH TALLY-AGENT-$(shell echo $* | tr a-z A-Z)/' $@
$(BUILD)/man/tally-agent.1: $(BUILD)/tally-agent agent/dist/manual.h2m
	@$(call man_page)
$(BUILD)/man/tally-collector.1: $(BUILD)/tally-collector collector/dist/manual.h2m
	@$(call man_page)

.PHONY: install install-agent install-collector deb deb-agent deb-collector
install: install-agent install-collector ## Install both, honouring PREFIX and DESTDIR
install-agent: $(BUILD)/tally-agent $(MAN_agent) ## Install the agent alone
install-collector: $(BUILD)/tally-collector $(MAN_collector)

# A config that is already there is the operator's, and stays. So does /etc, for a user who cannot
# write it: the sample is beside the docs as well.
install-agent install-collector: install-%:
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/tally-$*
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man1" $(MAN_$*)
	install -D -m 644 proto/dist/completion.bash \
		"$(DESTDIR)$(PREFIX)/share/bash-completion/completions/tally-$*"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/tally-$*" $*/dist/$*.conf \
		$*/dist/alerts.yml $(wildcard $*/dist/grafana-dashboard.json)
	install -D -m 644 $*/dist/sysusers.conf "$(DESTDIR)$(PREFIX)/lib/sysusers.d/tally-$*.conf"
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $*/dist/tally-$*.service
	sed -i 's|/usr/bin/tally|$(PREFIX)/bin/tally|; s|/etc/tally|$(SYSCONFDIR)/tally|' \
		"$(DESTDIR)$(UNITDIR)/tally-$*.service"
	@config="$(DESTDIR)$(SYSCONFDIR)/tally/$*.conf"; [ -e "$$config" ] || \
		install -v -D -m 644 $*/dist/$*.conf "$$config" 2>/dev/null || \
		echo "Cannot write $$config. Its sample is in $(PREFIX)/share/doc/tally-$*."

deb: deb-agent deb-collector ## Build the two Debian packages into build/

# The inner make has a line of its own, since `make -n` runs any line that has one.
deb-agent deb-collector: deb-%: all $(MAN_agent) $(MAN_collector)
	@rm -rf $(BUILD)/deb/$*
	@$(MAKE) --silent install-$* DESTDIR=$(BUILD)/deb/$*/debian/root PREFIX=/usr \
		SYSCONFDIR=/etc UNITDIR=/lib/systemd/system >/dev/null
	@.scripts/make-deb $* $(VERSION) $(BUILD)
