#include "agent/cli/experiment.h"

#include <stdio.h>

#include "agent/cli/commands.h"
#include "tally/audit/audit.h"

#define MAX_RUNS 1000

bool experiment_number(const char *flag, const char *text, uint64_t most, uint64_t *value,
		       GError **error)
{
	guint64 number = 0;

	if (text && !g_ascii_string_to_unsigned(text, 10, 1, most, &number, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s takes a whole number from 1 to %s, not '%s'", flag,
				  tally_digits(most).text, text);
	*value = number;
	return true;
}

bool experiment_duration(const char *flag, const char *text, int64_t least_ns, int64_t *ns,
			 GError **error)
{
	if (!text)
		return true;
	if (!tally_parse_duration(text, ns, error)) {
		g_prefix_error(error, "%s: ", flag);
		return false;
	}
	return *ns >= least_ns || tally_fail(error, TALLY_ERROR_INVALID, "%s must be at least %s",
					     flag, tally_duration_text(least_ns).text);
}

bool experiment_milliseconds(const char *flag, const char *text, int64_t least_ns, int64_t *ns,
			     GError **error)
{
	bool bare = text && *text && !text[strspn(text, "0123456789")];
	g_autofree char *with_unit = bare ? g_strconcat(text, "ms", NULL) : g_strdup(text);

	return experiment_duration(flag, with_unit, least_ns, ns, error);
}

void experiment_set_cgroups(Experiment *experiment, char **lists)
{
	struct target *target = &experiment->measurement.spec.target;
	g_autofree char *all = g_strjoinv(",", lists);

	g_strfreev(experiment->cgroups);
	experiment->cgroups = g_strsplit(*all ? all : "/", ",", -1);
	target->kind = TARGET_CGROUP;
	target->cgroups = (const char *const *)experiment->cgroups;
}

static bool choose_target(Experiment *experiment, GError **error)
{
	const struct experiment_settings *settings = experiment->settings;
	struct target *target = &experiment->measurement.spec.target;
	const char *ids = settings->pids ?: settings->tids;
	/* perf's users type -a beside -C and -G, where it adds nothing. */
	int chosen = !!settings->pids + !!settings->tids + !!settings->cpus + !!settings->cgroups;

	if (chosen > 1 || (ids && settings->all_cpus))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give one target: -a, -p, -t, -C or -G");
	if (!chosen && !settings->all_cpus && !experiment->measurement.command)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "there is nothing to measure\n  give a command after --, or a "
				  "target: -a, -p PID, -C CPUS or -G CGROUP");
	if (ids && !*ids)
		return tally_fail(error, TALLY_ERROR_INVALID, "-%c needs an ID",
				  settings->pids ? 'p' : 't');
	*target = (struct target){ TARGET_COMMAND, .cpus = settings->cpus, .ids = ids,
				   .no_inherit = settings->no_inherit };
	if (ids)
		target->kind = settings->pids ? TARGET_PROCESS : TARGET_THREADS;
	else if (settings->cpus)
		target->kind = TARGET_CPUS;
	else if (settings->cgroups)
		experiment_set_cgroups(experiment, settings->cgroups);
	else if (settings->all_cpus)
		target->kind = TARGET_HOST;
	return true;
}

static bool choose_events(Experiment *experiment, GError **error)
{
	const struct experiment_settings *settings = experiment->settings;
	g_autoptr(GStrvBuilder) lists = g_strv_builder_new();

	if (settings->only_user && settings->only_kernel)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give --all-user or --all-kernel, not both");
	experiment->measurement.spec.only_user = settings->only_user;
	experiment->measurement.spec.only_kernel = settings->only_kernel;
	for (char **given = settings->events; given && *given; given++) {
		bool is_filter = g_str_has_prefix(*given, "filter=");
		g_autofree char *list =
			g_strconcat(is_filter ? SPEC_FILTER : "", strchr(*given, '=') + 1, NULL);

		if (is_filter && given == settings->events)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "--filter must follow the -e of its tracepoint");
		g_strv_builder_add(lists, list);
	}
	experiment->events = settings->events ? g_strv_builder_end(lists) : NULL;
	return true;
}

bool experiment_parse(Experiment *experiment, const struct tally_usage *usage, char **argv,
		      struct experiment_settings *settings, GError **error)
{
	struct measurement *measurement = &experiment->measurement;

	experiment->settings = settings;
	if (!tally_options_parse(usage, argv, settings, &experiment->command, error))
		return false;

	const char *const *command = (const char *const *)experiment->command;

	measurement->command = *command ? command : NULL;
	if (settings->duration && settings->timeout)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give --duration or --timeout, not both");
	if (!choose_target(experiment, error) || !choose_events(experiment, error) ||
	    !experiment_milliseconds("-D", settings->delay, 0, &measurement->delay_ns, error) ||
	    !experiment_milliseconds("--timeout", settings->timeout, NS_PER_MS,
				     &measurement->spec.duration_ns, error) ||
	    !experiment_duration("--duration", settings->duration, NS_PER_MS,
				 &measurement->spec.duration_ns, error))
		return false;
	if (settings->runs < 1 || settings->runs > MAX_RUNS)
		return tally_fail(error, TALLY_ERROR_INVALID, "-r takes from 1 to %d runs",
				  MAX_RUNS);
	if (settings->runs > 1 && !*command && !measurement->spec.duration_ns)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "-r needs a command or a --duration, to end each run");
	return !settings->json || (experiment->json = output_open(settings->json, 0666, error));
}

/* Audits each batch on its way to the command. */
struct tap {
	const struct measurement *measurement;
	TallyAudit *audit;
};

static bool tap_batch(void *context, const TallyBatch *batch, GError **error)
{
	const struct tap *tap = context;

	tally_audit_add_batch(tap->audit, batch->message);
	return !tap->measurement->take ||
	       tap->measurement->take(tap->measurement->context, batch, error);
}

static bool run_once(const Experiment *experiment, GPtrArray *audits,
		     struct measurement_result *result, GError **error)
{
	g_autoptr(Identity) identity = identity_new_run(experiment->measurement.identity);
	g_autoptr(TallyAudit) audit = tally_audit_new();
	struct tap tap = { &experiment->measurement, audit };
	struct measurement run = experiment->measurement;

	run.identity = identity;
	run.show_notes = audits->len == 0;
	run.take = tap_batch;
	run.context = &tap;
	if (!measurement_run(&run, result, error))
		return false;
	/* A run that was cut short is no repeat of the whole ones before it. */
	if (!result->interrupted || audits->len == 0)
		g_ptr_array_add(audits, g_steal_pointer(&audit));
	return true;
}

static char *describe_target(const struct measurement *measurement)
{
	const struct target *target = &measurement->spec.target;

	switch (target->kind) {
	case TARGET_HOST:
		return g_strdup("the whole host");
	case TARGET_CPUS:
		return g_strconcat("CPUs ", target->cpus, NULL);
	case TARGET_CGROUP:
		return target->cgroups[1] ? g_strdup("several cgroups")
					  : g_strconcat("cgroup ", target->cgroups[0], NULL);
	case TARGET_PROCESS:
		return g_strconcat("process ", target->ids, NULL);
	case TARGET_THREADS:
		return g_strconcat("thread ", target->ids, NULL);
	default:
		break;
	}

	g_autofree char *line = g_strjoinv(" ", (char **)measurement->command);

	return g_strconcat("'", line, "'", NULL);
}

static void summarise(Experiment *experiment, const GPtrArray *audits,
		      const struct measurement_result *results)
{
	g_autofree char *subject = describe_target(&experiment->measurement);
	g_autoptr(TallyRunsResult) result =
		tally_audit_evaluate_runs((const TallyAudit *const *)audits->pdata, audits->len);
	g_autofree int64_t *elapsed_ns = g_new0(int64_t, audits->len);

	experiment->sound = result->verdict == VERDICT_SOUND;
	experiment->result = tally_runs_write_json(result);
	for (size_t i = 0; i < audits->len; i++) {
		json_t *run = json_array_get(json_object_get(experiment->result, "runs"), i);

		elapsed_ns[i] = results[i].elapsed_ns;
		json_object_set_new(run, "elapsed_ns", json_integer(elapsed_ns[i]));
		json_object_set_new(run, "exit_status",
				    experiment->measurement.command
					    ? json_integer(results[i].status)
					    : json_null());
	}
	summary_print(&experiment->style, subject, result, elapsed_ns, true);
}

bool experiment_run(Experiment *experiment, GError **error)
{
	g_autoptr(GPtrArray) audits =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_audit_free);
	g_autofree struct measurement_result *results =
		g_new0(struct measurement_result, experiment->settings->runs);
	bool ok = true;

	for (size_t i = 0; ok && i < experiment->settings->runs; i++) {
		ok = run_once(experiment, audits, &results[i], error);
		experiment->status = experiment->status ?: results[i].status;
		if (results[i].interrupted)
			break;
	}
	measurement_release_signals();
	if (audits->len)
		summarise(experiment, audits, results);
	return ok;
}

int experiment_finish(Experiment *experiment, const GError *failure)
{
	g_autoptr(GError) error = NULL;
	int status = failure ? tally_error_print(failure) : EXIT_SUCCESS;

	if (experiment->result && experiment->json &&
	    !output_write_json(experiment->json, experiment->result, &error))
		status = tally_error_print(error);
	if (experiment->style.failure)
		status = tally_error_print(experiment->style.failure);
	if (!status && experiment->settings->strict && !experiment->sound)
		status = EXIT_NOT_SOUND;
	return experiment->status ?: status;
}

void experiment_clear(Experiment *experiment)
{
	g_clear_pointer(&experiment->measurement.identity, identity_unref);
	g_clear_pointer(&experiment->command, g_strfreev);
	g_clear_pointer(&experiment->events, g_strfreev);
	g_clear_pointer(&experiment->cgroups, g_strfreev);
	g_clear_pointer(&experiment->style.output, output_free);
	g_clear_error(&experiment->style.failure);
	g_clear_pointer(&experiment->json, output_free);
	g_clear_pointer(&experiment->result, json_decref);
}
