# `make dist`: the agent as one static program, from the same objects and Debian's static libraries.
STATIC_LDLIBS := -lglib-2.0 -lpcre2-8 -ljansson -lprotobuf-c -lxxhash -lmicrohttpd \
	-lcurl-gnutls -lnghttp2 -lbrotlidec -lbrotlicommon -lgnutls -lhogweed -lnettle -lgmp -ltasn1 \
	-lidn2 -lunistring -lbpf -lelf -lzstd -llzma -lz -lpfm -liberty -lm -pthread

# Debian's libcurl and GnuTLS also call libraries for Kerberos, LDAP, SSH, RTMP, cookies, HTTP/3 and
# smart cards. The agent turns none of those on, so the calls are bound to agent/dist/static.c.
LEFT_OUT := gss_|GSS_|ldap_|ber_|libssh2_|RTMP_|psl_|ngtcp2_|nghttp3_|p11_kit_
archives = $(foreach name,$(1),$(shell $(CC) -print-file-name=lib$(name).a))
tool = $(shell $(CC) -print-prog-name=$(1))

$(BUILD)/static/left-out.ld: .scripts/dist.mk
	@mkdir -p $(@D)
	@$(call tool,nm) --quiet --undefined-only $(call archives,curl-gnutls gnutls) | \
		sed -En 's/^ *U (($(LEFT_OUT)).*)/PROVIDE(\1 = static_left_out);/p' | sort -u >$@

# glibc warns that its name lookup loads the host's modules, which static.c prevents.
$(BUILD)/static/tally-agent: $(call objects,agent/main.c agent/dist/static.c) $(AGENT_ARCHIVES) \
		$(BUILD)/static/left-out.ld
	@echo "  LINK  $@"
	@$(LINK) -static-pie -Wl,--gc-sections,-z,pack-relative-relocs,-Map=$@.map -o $@ $^ \
		$(STATIC_LDLIBS) 2>$@.log || { cat $@.log; exit 1; }

$(BUILD)/static/NOTICES: $(BUILD)/static/tally-agent .scripts/make-notices
	@.scripts/make-notices $<.map $(VERSION) $(SYSROOT) >$@

MACHINE := $(shell uname -m)
DIST_MACHINES := $(sort $(MACHINE) aarch64)
DIST_FILES := $(wildcard agent/dist/*.* proto/dist/*) LICENSE .scripts/make-dist .scripts/install.mk
dist_rpm = $(BUILD)/dist/tally-agent-$(VERSION)-1.$(1).rpm

.PHONY: dist $(DIST_MACHINES:%=dist-%) cross-build
dist: $(DIST_MACHINES:%=dist-%) ## Build the static agent into build/dist, as archives and RPMs
$(DIST_MACHINES:%=dist-%): dist-%: $(call dist_rpm,%)
test test-slow test-long: dist-$(MACHINE)

$(call dist_rpm,$(MACHINE)): $(BUILD)/static/NOTICES
ifneq ($(MACHINE),aarch64)
$(call dist_rpm,aarch64): $(BUILD)/aarch64/static/NOTICES
$(BUILD)/aarch64/static/NOTICES: $(ARM64_NEEDS) cross-build
	@$(MAKE) $(FOR_ARM64) BUILD=$(BUILD)/aarch64 MACHINE=aarch64 $@
endif

# The archive is unpacked into /usr/local, and the RPM installs into /usr.
$(call dist_rpm,%): $(MAN_agent) $(DIST_FILES)
	@rm -rf $(@D)/$*
	@$(MAKE) --silent install-agent DESTDIR=$(@D)/$*/archive PREFIX=/usr/local \
		SYSCONFDIR=/etc UNITDIR=/usr/local/lib/systemd/system >/dev/null
	@$(MAKE) --silent install-agent DESTDIR=$(@D)/$*/root PREFIX=/usr \
		SYSCONFDIR=/etc UNITDIR=/usr/lib/systemd/system >/dev/null
	@.scripts/make-dist $* $(VERSION) $(dir $(filter %/NOTICES,$^)) $(@D)

# What agent/dist/Containerfile puts into the two images.
.PHONY: image-files
image-files: dist-$(MACHINE) deb-collector ## Gather what the container images hold, in build/image
	@rm -rf $(BUILD)/image
	@install -D -m 644 $(BUILD)/tally-collector_$(VERSION)_*.deb $(BUILD)/image/tally-collector.deb
	@install -D -m 644 -t $(BUILD)/image/agent/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt
	@cd $(BUILD)/dist/$(MACHINE)/root && \
		cp --parents usr/bin/tally-agent usr/share/doc/tally-agent/[A-Z]* ../../../image/agent
