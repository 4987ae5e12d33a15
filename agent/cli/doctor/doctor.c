/*
 * `tally-agent doctor`: what this host and this user can measure, and whether it comes out right.
 */
#include "agent/cli/commands.h"
#include "agent/cli/doctor/checkup.h"
#include "agent/cli/output.h"
#include "agent/perf/probe.h"
#include "tally/base/options.h"

struct settings {
	char *json;
	bool verify;
};

static const struct tally_option options[] = {
	{ "json", 0, OPTION_TEXT, offsetof(struct settings, json), NULL, "FILE",
	  "Write the checks as JSON instead; - is standard output" },
	{ "verify", 0, OPTION_SWITCH, offsetof(struct settings, verify), NULL, NULL,
	  "Test the PMU in full, and print a report to paste into a bug" },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "",
	.summary =
		"Check permissions, the PMU and who else holds counters. Then test this kernel's\n"
		"counting, sampling, grouping and scaling on workloads with known answers.\n"
		"Exits with 1 if a check fails.",
	.examples = "  tally-agent doctor\n"
		    "  sudo tally-agent doctor --verify\n"
		    "  sudo -u tally tally-agent doctor --json -",
	.options = options,
};

static void check_host(struct checkup *checkup, const json_t *host)
{
	static const char *const sysctls[] = { "perf_event_paranoid", "perf_event_max_sample_rate",
					       "perf_event_mlock_kb" };
	const json_t *pmus = json_object_get(host, "pmus");
	g_autoptr(GString) limits = g_string_new(NULL), names = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(sysctls); i++) {
		const json_t *value = json_object_get(host, sysctls[i]);

		g_string_append_printf(limits, "%s%s %s", i ? ", " : "", sysctls[i],
				       json_is_integer(value)
					       ? tally_digits(json_integer_value(value)).text
					       : "unknown");
	}
	for (size_t i = 0; i < json_array_size(pmus); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "",
				       json_string_value(json_array_get(pmus, i)));
	checkup_add(checkup, "kernel", CHECK_OK, NULL, "%s",
		    json_string_value(json_object_get(host, "kernel")));
	checkup_add(checkup, "settings", CHECK_OK, NULL, "%s", limits->str);
	checkup_add(checkup, "event sources", CHECK_OK, NULL, "%s",
		    names->len ? names->str : "none");
}

static void check_features(struct checkup *checkup, const json_t *features)
{
	for (size_t i = 0; i < json_array_size(features); i++) {
		const json_t *feature = json_array_get(features, i);
		bool available = json_is_true(json_object_get(feature, "available"));
		enum check_status lack = i == PROBE_OWN_TASKS ? CHECK_FAILED : CHECK_LIMITED;

		checkup_add(checkup, json_string_value(json_object_get(feature, "name")),
			    available ? CHECK_OK : lack,
			    json_string_value(json_object_get(feature, "remedy")), "%s",
			    json_string_value(
				    json_object_get(feature, available ? "description" : "cost")));
	}
}

static bool examine(const struct settings *settings, bool *healthy, GError **error)
{
	g_autoptr(Output) output = output_open(settings->json ?: "-", 0666, error);

	if (!output)
		return false;

	g_autoptr(json_t) host = probe_json(), checks = json_array();
	g_autoptr(GString) text = g_string_new(NULL);
	struct checkup checkup = { checks, "host", settings->verify };

	if (settings->verify)
		machine_check(&checkup);
	check_host(&checkup, host);
	checkup.section = "permissions and PMU";
	check_features(&checkup, json_object_get(host, "features"));
	checkup.section = "other holders of counters";
	holders_check(&checkup);
	if (probe_has(PROBE_OWN_TASKS))
		trials_check(&checkup);
	checkup.section = "language runtimes";
	if (!settings->verify)
		runtimes_check(&checkup);
	*healthy = !checkup.failed;

	g_autoptr(json_t) result =
		json_pack("{sb sO sO}", "ok", *healthy, "checks", checks, "host", host);

	if (settings->json)
		return output_write_json(output, result, error);
	checkup_describe(text, &checkup);
	return output_write(output, text->str, text->len, error);
}

int doctor_main(char **argv)
{
	g_autoptr(GError) error = NULL;
	struct settings settings = { 0 };
	bool healthy = false;
	bool ok = tally_options_parse(&usage, argv, &settings, NULL, &error) &&
		  examine(&settings, &healthy, &error);

	tally_options_clear(options, &settings);
	if (!ok)
		return tally_error_print(error);
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
