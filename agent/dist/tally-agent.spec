# Packs the static agent that `make dist` installed under tally_root.
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _build_id_links none
%global _buildhost localhost
%global __os_install_post %{nil}
# Every rpm since RHEL 6 reads xz.
%global _binary_payload w2.xzdio

Name: tally-agent
Version: %{tally_version}
Release: 1
Summary: %(sed -n 's/^Description: //p' '%{tally_description}')
License: MIT AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND curl AND Zlib
AutoReqProv: no

%description
%(sed -n 's/^ //p' '%{tally_description}')

%install
cp -a '%{tally_root}/.' '%{buildroot}'

# As with the Debian package, installing starts nothing, an upgrade restarts a service that runs, and
# removal leaves the data in /var/lib. A root without systemd, such as an image, needs no user.
%post
if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers tally-agent.conf
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart tally-agent.service || true
fi
[ "$1" != 1 ] || echo "Edit /etc/tally/agent.conf, then: systemctl enable --now tally-agent"

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
	systemctl disable --now tally-agent.service || true
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi

%files
%defattr(-,root,root,755)
%dir /etc/tally
%config(noreplace) /etc/tally/agent.conf
/usr/bin/tally-agent
/usr/lib/systemd/system/tally-agent.service
/usr/lib/sysusers.d/tally-agent.conf
/usr/share/bash-completion/completions/tally-agent
%dir /usr/share/doc/tally-agent
/usr/share/doc/tally-agent/agent.conf
/usr/share/doc/tally-agent/alerts.yml
%license /usr/share/doc/tally-agent/LICENSE
%license /usr/share/doc/tally-agent/NOTICES
%doc /usr/share/man/man1/tally-agent*.1.gz
