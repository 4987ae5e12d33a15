/* The value of each label, for a task that is described by hand. */
#include "agent/labels/environment.h"
#include "agent/labels/limit.h"
#include "agent/labels/table.h"
#include "tests/support/unit.h"

#define ATTRIBUTES "OTEL_RESOURCE_ATTRIBUTES="

static void assert_label(const struct task *task, const char *name, const char *expected)
{
	char buffer[LABEL_VALUE_SIZE];
	unsigned row = 0;

	while (!g_str_equal(label_table[row].name, name))
		assert_true(++row < label_table_size());
	assert_string_equal(label_value(row, task, buffer), expected);
}

/* For the process "app" in `cgroup`. In `text`, '|' ends each variable. */
static void assert_from_environment(const char *name, const char *text, bool is_whole,
				    const char *cgroup, const char *expected)
{
	g_autofree char *bytes = g_strdelimit(g_strdup(text), "|", '\0');
	struct environment *environment = environment_parse(bytes, strlen(text), is_whole);
	g_autoptr(CgroupPath) path = cgroup_path_new(cgroup);

	assert_label(&(struct task){ .comm = "app", .environment = environment, .cgroup = path },
		     name, expected);
	environment_unref(environment);
}

static void a_thread_loses_its_trailing_number(void **state)
{
	static const char *const cases[][2] = {
		{ "worker-12", "worker" },
		{ "pool-1-thread-3", "pool-1-thread" },
		{ "GC Thread#0", "GC Thread" },
		{ "io7", "io" },
		{ "ksoftirqd/1", "ksoftirqd" },
		{ "main", "main" },
		{ "dash-", "dash-" },
		{ "1234", "1234" },
		{ "-1", "-1" },
		{ "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_label(&(struct task){ .thread_name = cases[i][0] }, "thread", cases[i][1]);
}

static void a_service_is_named_by_its_environment_its_unit_or_its_process(void **state)
{
	static const char *const cases[][3] = {
		{ ATTRIBUTES "service.name=b|OTEL_SERVICE_NAME=a|", "/c.service", "a" },
		{ "OTEL_SERVICE_NAME=|" ATTRIBUTES "x=y, service.name = b%2C1 ,|", "/", "b,1" },
		{ ATTRIBUTES "service.name=100%|", "/", "100%" },
		{ "OTEL_SERVICE_NAME=first|OTEL_SERVICE_NAME=second|", "/", "first" },
		{ "OTEL_SERVICE_NAMES=a|" ATTRIBUTES "my.service.name=b|", "/c.service", "c" },
		{ "", "/run-1.scope", "run-1.scope" },
		{ "", "/", "app" },
		{ "", LABEL_UNKNOWN, "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_from_environment("service_name", cases[i][0], true, cases[i][1],
					cases[i][2]);
}

static void a_version_comes_only_from_the_resource_attributes(void **state)
{
	static const char *const cases[][2] = {
		{ ATTRIBUTES "service.name=a,service.version=1.2%2Brc1|", "1.2+rc1" },
		{ ATTRIBUTES "service.version=1,service.version=2|", "2" },
		{ ATTRIBUTES "service.name=a|VERSION=3|", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_from_environment("service_version", cases[i][0], true, "/", cases[i][1]);
}

static void what_was_not_read_of_an_environment_is_not_guessed(void **state)
{
	g_autoptr(CgroupPath) path = cgroup_path_new("/c.service");

	assert_label(&(struct task){ .comm = "app", .cgroup = path }, "service_name", "");
	assert_from_environment("service_name", "OTEL_SERVICE_NAME=a|B=", false, "/", "a");
	assert_from_environment("service_name", "B=c|OTEL_SERVICE_NAME=cu", false, "/", "");
}

/* Seeded. No value may hold anything of another variable. */
static void any_environment_is_read_and_none_of_the_rest_is_kept(void **state)
{
	static const char *const parts[] = { ATTRIBUTES,
					     "OTEL_SERVICE_NAME=",
					     "service.name",
					     "=",
					     ",",
					     " ",
					     "%",
					     "%00",
					     "\xff",
					     "a",
					     "|",
					     "|TOKEN=secret|" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned n_values = 0;

	for (int round = 0; round < 5000; round++) {
		g_autoptr(GString) text = g_string_new(NULL);

		for (int i = round % 24; i; i--)
			g_string_append(text, parts[g_rand_int(random) % G_N_ELEMENTS(parts)]);
		struct environment *environment =
			environment_parse(g_strdelimit(text->str, "|", '\0'), text->len, round % 2);

		for (unsigned row = 0; row < label_table_size(); row++) {
			n_values += environment->values[row] != NULL;
			assert_null(strstr(environment->values[row] ?: "", "secret"));
		}
		environment_unref(environment);
	}
	assert_true(n_values > 100);
}

static void idle_values_do_not_crowd_out_a_busy_one(void **state)
{
	struct value_limit limit = { 1024 };
	unsigned taken = 0, refused = 0;

	for (int i = 0; i < 50000; i++) {
		g_autofree char *value = g_strdup_printf("idle%d", i);

		for (int sample = 0; sample < 3; sample++)
			value_limit_takes(&limit, value);
		taken += value_limit_takes(&limit, value);
	}
	assert_in_range(taken, 1024, 2048);
	for (int sample = 0; sample < 1000; sample++)
		refused += !value_limit_takes(&limit, "busy");
	assert_in_range(refused, 1, 32);
	value_limit_reset(&limit);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_loses_its_trailing_number),
		cmocka_unit_test(a_service_is_named_by_its_environment_its_unit_or_its_process),
		cmocka_unit_test(a_version_comes_only_from_the_resource_attributes),
		cmocka_unit_test(what_was_not_read_of_an_environment_is_not_guessed),
		cmocka_unit_test(any_environment_is_read_and_none_of_the_rest_is_kept),
		cmocka_unit_test(idle_values_do_not_crowd_out_a_busy_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
