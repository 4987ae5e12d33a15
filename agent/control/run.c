/*
 * Puts the agent together, and then sleeps but for signals, ended captures, triggers and the
 * budget's tick.
 */
#include "agent/control/run.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/control/commands.h"
#include "agent/control/routes.h"
#include "agent/control/started.h"
#include "agent/control/triggers.h"
#include "agent/files/reader.h"
#include "agent/labels/table.h"
#include "agent/perf/probe.h"
#include "agent/perf/rights.h"
#include "tally/base/file.h"
#include "tally/base/log.h"

#define TICK_NS (2 * NS_PER_S)
/* With the uplink's last attempt to send, this lets the agent end within 10 s whatever hangs. */
#define LAST_READS_NS (1500 * NS_PER_MS)

struct run {
	char **argv;
	Settings *settings; /* as it was at the start */
	Settings *reloaded; /* as the last good reload found it, or NULL */
	Identity *identity;
	struct tally_log_limit rename_failures;
	struct agent agent;
	Commands *commands;
	Triggers *triggers;
	int signal_fd, ended_fd;
};

/* A SIGHUP that comes during the start waits, and reloads once the agent is running. */
static void hold_hangups(void)
{
	sigset_t hangup;

	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	sigprocmask(SIG_BLOCK, &hangup, NULL);
}

/* Before any thread starts, so that all of them inherit the mask. */
static bool open_wakers(struct run *run, GError **error)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	/* A closed log or a limit on file size is an error to handle, and no reason to die. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	run->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	run->ended_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return (run->signal_fd >= 0 && run->ended_fd >= 0) ||
	       tally_fail(error, TALLY_ERROR_FAILED, "cannot wait for signals: %s",
			  g_strerror(errno));
}

/* Only what a capability would mend: the rest is in /v1/status, and in `doctor`. */
static void log_missing_rights(void)
{
	g_autoptr(json_t) system = probe_json();
	const json_t *features = json_object_get(system, "features");

	for (size_t i = 0; i < json_array_size(features); i++) {
		const json_t *feature = json_array_get(features, i);
		const char *remedy = json_string_value(json_object_get(feature, "remedy"));
		const char *ability = json_string_value(json_object_get(feature, "description"));

		if (remedy && strstr(remedy, "CAP_"))
			g_message("cannot %c%s, so %s: %s", g_ascii_tolower(ability[0]),
				  ability + 1, json_string_value(json_object_get(feature, "cost")),
				  remedy);
	}
}

static bool start_captures(struct run *run, GError **error)
{
	g_autoptr(GError) problem = NULL;

	if (roster_configure(run->agent.roster, run->settings, run->identity, &problem))
		return true;
	if (problem->code == TALLY_ERROR_DENIED && !run->settings->default_order.pid &&
	    !probe_has(PROBE_WHOLE_HOST) && probe_has(PROBE_OWN_TASKS))
		return tally_fail(error, TALLY_ERROR_DENIED,
				  "%.*s\n  %s; or profile a process of your own with -p PID",
				  (int)strcspn(problem->message, "\n"), problem->message,
				  probe_remedy(PROBE_WHOLE_HOST));
	g_propagate_error(error, g_steal_pointer(&problem));
	return false;
}

/* Or the token of any one clone would open them all. A running server takes up the new file. */
static void replace_token(const Settings *settings)
{
	if (settings->token_file)
		return;

	g_autofree char *path = g_build_filename(settings->state, "token", NULL);
	g_autoptr(GError) error = NULL;
	g_autofree char *token = tally_token_make(&error);
	g_autofree char *line = token ? g_strconcat(token, "\n", NULL) : NULL;

	/* First, so that even on a full disk the next start does not find the old one. */
	unlink(path);
	if (line &&
	    g_file_set_contents_full(path, line, -1,
				     G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				     0600, &error))
		g_message("there is a new token in %s", path);
	else
		g_warning("cannot replace the token that clones share: %s", error->message);
}

/* A clone keeps the spool: the collector counts each batch once, whichever clone sends it. */
static void forget_original(const Settings *settings)
{
	started_clear(settings->state);
	replace_token(settings);
}

static bool start(struct run *run, GError **error)
{
	const Settings *settings = run->settings;
	const struct client_options collector = {
		.url = settings->collector,
		.token_file = settings->collector_token_file,
		.ca_file = settings->collector_ca_file,
	};
	g_autofree char *spool = g_build_filename(settings->state, "spool", NULL);
	struct agent *agent = &run->agent;

	if (!label_table_add_pod_labels(settings->kubernetes.pod_labels, error) ||
	    !settings_check_includes(settings, run->argv, error) || !open_wakers(run, error) ||
	    !tally_folder_claim(settings->state, "state", "agent", error))
		return false;
	run->identity = identity_new(settings->state, settings->host, settings->labels, error);
	if (run->identity && run->identity->cloned)
		forget_original(settings);
	if (!run->identity || !routes_open(agent, settings, error))
		return false;
	if (settings->kubernetes.is_on &&
	    !(agent->pods = pod_watch_start(&settings->kubernetes, run->identity->host, error)))
		return false;
	if (collector.url &&
	    !(agent->uplink = uplink_start(&collector, spool, settings->spool_bytes, error)))
		return false;
	agent->roster = roster_new(agent->uplink, run->ended_fd);
	if (!start_captures(run, error))
		return false;
	run->triggers = triggers_new(agent->roster);
	triggers_configure(run->triggers, settings);
	if (collector.url && !(run->commands = commands_start(&collector, settings->state,
							      agent->roster, agent->uplink, error)))
		return false;
	if (!tally_server_start(agent->server, error))
		return false;
	log_missing_rights();
	if (!collector.url)
		g_message("there is no --collector, so profiles are only given on request");
	g_message("listening on %s", tally_server_url(agent->server));
	return true;
}

static void configure(struct run *run, Identity *identity)
{
	g_autoptr(GError) problem = NULL;

	if (identity->cloned)
		replace_token(run->settings);
	if (!roster_configure(run->agent.roster, run->reloaded ?: run->settings, identity,
			      &problem))
		g_warning("the default capture will be tried again: %s", problem->message);
}

/* A machine may be cloned while the agent runs, and a clone is often named only after it boots. */
static void update_identity(struct run *run)
{
	const Settings *settings = run->reloaded ?: run->settings;
	g_autoptr(Identity) current = roster_identity(run->agent.roster);
	g_autofree char *host = g_strdup(settings->host) ?: identity_system_host();
	g_autoptr(Identity) next = NULL;
	g_autoptr(GError) error = NULL;

	if (run->commands && commands_found_clone(run->commands)) {
		g_message("this host gets an agent id of its own, since another machine has the "
			  "same id and host name");
		next = identity_new_agent(current, run->settings->state);
	} else if (strcmp(host, current->host) != 0) {
		next = identity_new(run->settings->state, host, settings->labels, &error);
		if (next)
			g_message("this host is now named %s", host);
		else
			tally_warn_limited(&run->rename_failures,
					   "this host keeps its old name: %s", error->message);
	}
	if (!next)
		return;
	configure(run, next);
	if (run->commands)
		commands_wake(run->commands);
}

static bool reload(struct run *run, GError **error)
{
	g_autoptr(Settings) settings = settings_parse(run->argv, error);

	if (!settings || !settings_check_includes(settings, run->argv, error))
		return false;

	g_autoptr(Identity) identity =
		identity_new(run->settings->state, settings->host, settings->labels, error);

	if (!identity)
		return false;

	const char *fixed = settings_need_restart(run->settings, settings);
	if (fixed)
		g_warning("the change to '%s' takes effect at the next start", fixed);
	if (run->agent.uplink)
		uplink_set_spool_limit(run->agent.uplink, settings->spool_bytes);
	settings_free(run->reloaded);
	run->reloaded = g_steal_pointer(&settings);
	configure(run, identity);
	triggers_configure(run->triggers, run->reloaded);
	return true;
}

static void handle_hangup(struct run *run)
{
	g_autoptr(GError) error = NULL;
	bool reloaded = reload(run, &error);

	g_atomic_int_set(&run->agent.reload_failed, !reloaded);
	g_atomic_int_inc(&run->agent.reloads);
	if (reloaded)
		g_message("reloaded the config");
	else
		g_warning("the running config stays: %s", error->message);
}

static void serve(struct run *run)
{
	struct pollfd wakers[] = { { run->signal_fd, POLLIN }, { run->ended_fd, POLLIN } };
	int64_t tick_ns = 0;

	for (;;) {
		struct signalfd_siginfo signal = { 0 };
		eventfd_t ended = 0;
		int64_t check_ns = triggers_check(run->triggers);

		/*
		 * Waking is most of what an idle agent costs, so the tick goes with a trigger's
		 * check.
		 */
		if (tally_monotonic_ns() >= tick_ns) {
			roster_tick(run->agent.roster);
			update_identity(run);
			tally_server_reload_credentials(run->agent.server);
			tick_ns = tally_monotonic_ns() + TICK_NS;
		}

		int64_t wait_ms =
			((check_ns == INT64_MAX ? tick_ns : check_ns) - tally_monotonic_ns()) /
				NS_PER_MS +
			1;
		if (poll(wakers, G_N_ELEMENTS(wakers), MAX(wait_ms, 0)) <= 0)
			continue;
		if (read(run->signal_fd, &signal, sizeof(signal)) > 0 && signal.ssi_signo != SIGHUP)
			return;
		if (signal.ssi_signo == SIGHUP)
			handle_hangup(run);
		if (eventfd_read(run->ended_fd, &ended) == 0)
			roster_reap(run->agent.roster);
		if (run->commands)
			commands_wake(run->commands);
	}
}

/* Captures end first, which answers waiting profiles and gives the uplink their last windows. */
static void finish(struct run *run)
{
	const int fds[] = { run->signal_fd, run->ended_fd };

	reader_stop_after(LAST_READS_NS);
	if (run->agent.roster)
		roster_close(run->agent.roster);
	if (run->agent.server)
		tally_server_stop(run->agent.server);
	g_clear_pointer(&run->agent.server, tally_server_free);
	commands_stop(run->commands);
	triggers_free(run->triggers);
	roster_free(run->agent.roster);
	uplink_stop(run->agent.uplink);
	pod_watch_stop(run->agent.pods);
	identity_unref(run->identity);
	settings_free(run->settings);
	settings_free(run->reloaded);
	for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

int run_main(char **argv)
{
	g_autoptr(GError) error = NULL;
	struct run run = {
		.argv = argv,
		.agent = { .started_unix_ns = tally_unix_ns(), .started = usage_read() },
		.signal_fd = -1,
		.ended_fd = -1,
	};

	hold_hangups();
	/* Each further arena keeps its own free memory, and these threads seldom meet in malloc. */
	mallopt(M_ARENA_MAX, 2);
	/* The service is given this because some kernels insist on it. Most do not. */
	if (geteuid() != 0)
		rights_shed_unless_needed(CAP_SYS_ADMIN, probe_all);
	/* While the agent is small and has one thread. */
	reader_start();
	run.settings = settings_parse(argv, &error);
	if (run.settings && start(&run, &error))
		serve(&run);
	finish(&run);
	return error ? tally_error_print(error) : 0;
}
