/* What `stat` and `record` share: their target, their repeats, their summary and their status. */
#pragma once

#include "agent/cli/measurement.h"
#include "agent/cli/summary.h"
#include "tally/base/options.h"

/* The first member of each command's settings. */
struct experiment_settings {
	GStrv events; /* and their filters, in order */
	GStrv cgroups;
	bool all_cpus, strict, no_inherit, only_user, only_kernel;
	char *pids, *tids, *cpus, *duration, *timeout, *delay, *json;
	uint64_t runs;
};

/* clang-format off */
#define EXPERIMENT_AT(field) offsetof(struct experiment_settings, field)
#define EXPERIMENT_OPTIONS \
	{ "event", 'e', OPTION_ORDERED, EXPERIMENT_AT(events), NULL, "EVENTS", \
	  "Events in perf's syntax; may be repeated" }, \
	{ "filter", 0, OPTION_ORDERED, EXPERIMENT_AT(events), NULL, "FILTER", \
	  "Which hits of the tracepoint before it count, such as fd==3" }, \
	{ "all-user", 0, OPTION_SWITCH, EXPERIMENT_AT(only_user) }, \
	{ "all-kernel", 0, OPTION_SWITCH, EXPERIMENT_AT(only_kernel) }, \
	{ "all-cpus", 'a', OPTION_SWITCH, EXPERIMENT_AT(all_cpus), NULL, NULL, \
	  "Measure the whole host" }, \
	{ "pid", 'p', OPTION_TEXT, EXPERIMENT_AT(pids), NULL, "PIDS", \
	  "Measure running processes, with all their threads" }, \
	{ "tid", 't', OPTION_TEXT, EXPERIMENT_AT(tids), NULL, "TIDS", \
	  "Measure running threads" }, \
	{ "no-inherit", 'i', OPTION_SWITCH, EXPERIMENT_AT(no_inherit), NULL, NULL, \
	  "Leave out the threads and children that start later" }, \
	{ "cpu", 'C', OPTION_TEXT, EXPERIMENT_AT(cpus), NULL, "CPUS", \
	  "Measure these CPUs, such as 0-3,8" }, \
	{ "cgroup", 'G', OPTION_LIST, EXPERIMENT_AT(cgroups), NULL, "CGROUP", \
	  "Measure a cgroup" }, \
	{ "repeat", 'r', OPTION_NUMBER, EXPERIMENT_AT(runs), "1", "RUNS", \
	  "Repeat, and give the mean and spread" }, \
	{ "duration", 0, OPTION_TEXT, EXPERIMENT_AT(duration), NULL, "TIME", \
	  "Stop after this long, such as 30s" }, \
	{ "timeout", 0, OPTION_TEXT, EXPERIMENT_AT(timeout) }, \
	{ "delay", 'D', OPTION_TEXT, EXPERIMENT_AT(delay), NULL, "TIME", \
	  "Start after this long; a bare number is milliseconds" }, \
	{ "json", 0, OPTION_TEXT, EXPERIMENT_AT(json), NULL, "FILE", \
	  "Write the audit as JSON; - is standard output" }, \
	{ "strict", 0, OPTION_SWITCH, EXPERIMENT_AT(strict), NULL, NULL, \
	  "Exit with 3 unless the verdict is sound" }
/* clang-format on */

typedef struct {
	const struct experiment_settings *settings;
	/* The command adds its events, its period, its identity and what takes its batches. */
	struct measurement measurement;
	GStrv command;
	GStrv events, cgroups; /* as the spec takes them; NULL if none was given */
	struct summary_style style;
	Output *json;
	json_t *result; /* what --json writes, once it has run. The command may add fields */
	bool sound;
	int status;
} Experiment;

/* Parses `argv` into `settings`, and prepares a zeroed experiment from them. */
bool experiment_parse(Experiment *experiment, const struct tally_usage *usage, char **argv,
		      struct experiment_settings *settings, GError **error);
/* Runs it, and prints the summary. */
bool experiment_run(Experiment *experiment, GError **error);
/*
 * Writes the JSON of whatever was measured, prints `failure` if there is one, and gives the status.
 */
int experiment_finish(Experiment *experiment, const GError *failure);
void experiment_clear(Experiment *experiment);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Experiment, experiment_clear)

/* Reads an option that was left as text, so that its absence can be told from 0. */
bool experiment_number(const char *flag, const char *text, uint64_t most, uint64_t *value,
		       GError **error);
bool experiment_duration(const char *flag, const char *text, int64_t least_ns, int64_t *ns,
			 GError **error);
/* The same, but a bare number is milliseconds, as in perf. */
bool experiment_milliseconds(const char *flag, const char *text, int64_t least_ns, int64_t *ns,
			     GError **error);
/* Makes a target of the cgroups that `lists` name, each separated by commas. */
void experiment_set_cgroups(Experiment *experiment, char **lists);
