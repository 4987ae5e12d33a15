#include <linux/hw_breakpoint.h>

#include "agent/perf/event.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/fake_sysfs.h"

#define EVENT(events, index) (&g_array_index(events, struct event, index))

static GArray *parse(const char *text)
{
	GArray *events = event_list_new();
	g_autoptr(GError) error = NULL;

	if (!event_list_parse(events, text, fake_sysfs(), &error))
		fail_msg("%s", error->message);
	return events;
}

static void each_form_has_its_name_and_encoding(void **state)
{
	static const struct {
		const char *text, *name;
		int cpu;
		uint32_t type;
		uint64_t config[3];
	} cases[] = {
		{ "page-faults/period=100/", "page-faults", 0, PERF_TYPE_SOFTWARE, { 2 } },
		{ " CS:k ", "cs:k", 0, PERF_TYPE_SOFTWARE, { 3 } },
		{ "cpu-clock:uk", "cpu-clock", 0, PERF_TYPE_SOFTWARE, { 0 } },
		{ "faults/name=touches/u", "touches:u", 0, PERF_TYPE_SOFTWARE, { 2 } },
		{ "instructions:upp", "instructions:u", 1, PERF_TYPE_HARDWARE, { 0x400000001 } },
		{ "instructions", "instructions", 8, PERF_TYPE_HARDWARE, { 0xa00000001 } },
		{ "LLC-store-misses", "LLC-store-misses", 0, PERF_TYPE_HW_CACHE, { 0x400010102 } },
		{ "r00c0", "r00c0", 4, 10, { 0xc0 } },
		{ "cpu_atom/branches/",
		  "cpu_atom/branches/",
		  4,
		  PERF_TYPE_HARDWARE,
		  { 0xa00000004 } },
		{ "cpu_core/event=0x1c2,period=9,umask=3,inv/k",
		  "cpu_core/event=0x1c2,umask=3,inv/k",
		  0,
		  4,
		  { 0x1008003c2 } },
		{ "cpu_core/mem-loads,ldlat=30/",
		  "cpu_core/mem-loads,ldlat=30/",
		  0,
		  4,
		  { 0x1cd, 30 } },
		{ "cpu_core/r1a8,config2=7/", "cpu_core/r1a8,config2=7/", 0, 4, { 0x1a8, 0, 7 } },
		{ "mem-loads", "mem-loads", 0, 4, { 0x1cd, 3 } },
		{ "mem-loads", "mem-loads", 5, 10, { 0xd0 } },
		{ "uncore_imc/reads/", "uncore_imc/reads/", 0, 17, { 4 } },
		{ "reads", "reads", 0, 17, { 4 } },
		{ "sched:sched_switch/period=2/:k", "sched:sched_switch:k", 0, 2, { 310 } },
		{ "syscalls:sys_enter_read:u", "syscalls:sys_enter_read:u", 0, 2, { 700 } },
		{ "mem:0x404040:w", "mem:0x404040:w", 0, PERF_TYPE_BREAKPOINT, { 0, 0x404040, 4 } },
		{ "mem:4096/2:rw/period=5/u", "mem:4096/2:rw:u", 0, 5, { 0, 4096, 2 } },
		{ "mem:0x10:u", "mem:0x10:u", 0, PERF_TYPE_BREAKPOINT, { 0, 16, 4 } },
		{ "perf::instructions:u", "perf::instructions:u", 0, 0, { 0x400000001 } },
#ifdef __x86_64__
		{ "skl::BR_INST_RETIRED:NEAR_CALL:c=1:u",
		  "skl::BR_INST_RETIRED:NEAR_CALL:c=1:u",
		  0,
		  4,
		  { 0x10002c4 } },
#endif
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GArray) events = parse(cases[i].text);
		const struct encoding *encoding = event_encoding(EVENT(events, 0), cases[i].cpu);

		assert_int_equal(events->len, 1);
		assert_string_equal(EVENT(events, 0)->name, cases[i].name);
		assert_int_equal(encoding->type, cases[i].type);
		for (int word = 0; word < 3; word++)
			assert_int_equal(encoding->config[word], cases[i].config[word]);
	}
}

static void an_event_counts_only_on_the_cpus_of_its_pmu(void **state)
{
	g_autoptr(GArray) events = parse("cycles,cpu_atom/cycles/,uncore_imc/reads/,cs");

	assert_null(event_encoding(EVENT(events, 0), 6));
	assert_null(event_encoding(EVENT(events, 1), 3));
	assert_null(event_encoding(EVENT(events, 2), 1));
	assert_true(EVENT(events, 2)->whole_cpus);
	assert_non_null(event_encoding(EVENT(events, 3), 6));
}

static void each_copy_of_a_pmu_gets_an_event_of_its_own(void **state)
{
	g_autoptr(GArray) events = parse("snoops,uncore_cha/snoops/");

	assert_int_equal(events->len, 4);
	for (unsigned i = 0; i < events->len; i++) {
		assert_string_equal(EVENT(events, i)->name,
				    i % 2 ? "uncore_cha_1/snoops/" : "uncore_cha_0/snoops/");
		assert_int_equal(EVENT(events, i)->encodings[0].type, 20 + i % 2);
		assert_int_equal(EVENT(events, i)->group, i);
	}
}

static void an_event_has_the_unit_that_sysfs_gives(void **state)
{
	g_autoptr(GArray) events = parse("reads,uncore_imc/reads/,uncore_imc/event=4/");

	for (unsigned i = 0; i < 2; i++) {
		assert_string_equal(EVENT(events, i)->unit, "MiB");
		assert_true(EVENT(events, i)->unit_scale == 6.1e-5);
	}
	assert_true(!EVENT(events, 2)->unit && !EVENT(events, 2)->unit_scale);
}

static void groups_share_their_modifiers_and_keep_their_own_periods(void **state)
{
	g_autoptr(GArray) events = parse("cs,{cycles/period=10/S, faults/freq=20/k}:uD,sched:*");

	assert_true(event_list_parse(events, "mem:0x8:x", fake_sysfs(), NULL));

	const struct event *leader = EVENT(events, 1), *member = EVENT(events, 2);

	for (unsigned i = 0; i < 6; i++)
		assert_int_equal(EVENT(events, i)->group, i - (i > 1));
	assert_true(leader->period == 10 && !leader->frequency_hz && leader->exclude_kernel);
	assert_true(member->frequency_hz == 20 && !member->exclude_kernel && !member->exclude_user);
	assert_true(leader->pinned && member->pinned && member->group_read);
	assert_false(EVENT(events, 0)->pinned || EVENT(events, 3)->pinned);
	assert_string_equal(EVENT(events, 4)->name, "sched:sched_wakeup");
	assert_int_equal(EVENT(events, 5)->encodings[0].bp_type, HW_BREAKPOINT_X);
}

static void the_modes_in_a_vendors_name_are_obeyed(void **state)
{
	/* What is typed, its name where that differs, and the modes that are left out. */
	static const char *const cases[][3] = {
		{ "perf::page-faults", NULL, "" },
		{ "perf::page-faults:u=0:k=1", NULL, "uh" },
		{ "perf::page-faults.U", NULL, "kh" },
		{ "perf::page-faults:u=0:k", NULL, "uh" },
		{ "perf::page-faults:k=1:u", NULL, "h" },
		{ "{perf::page-faults:k=1}:u", "perf::page-faults:k=1:u", "h" },
		{ "perf::page-faults:k=1/name=faults/", "faults:k", "uh" },
		{ "perf::cycles:h=1", NULL, "uk" },
		{ "perf::cycles:mg=1", NULL, "H" },
		{ "perf::cycles:mh:u", NULL, "khG" },
#ifdef __x86_64__
		{ "skl::INST_RETIRED:ANY_P:u:c=1", NULL, "kh" },
		{ "skl::INST_RETIRED:ANY_P:c=1", NULL, "" },
#endif
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GArray) events = parse(cases[i][0]);
		const struct event *event = EVENT(events, 0);
		g_autofree char *excluded = g_strconcat(
			event->exclude_user ? "u" : "", event->exclude_kernel ? "k" : "",
			event->exclude_hv ? "h" : "", event->exclude_host ? "H" : "",
			event->exclude_guest ? "G" : "", NULL);

		assert_string_equal(event->name, cases[i][1] ?: cases[i][0]);
		assert_string_equal(excluded, cases[i][2]);
	}
}

static void a_mistake_is_pointed_at(void **state)
{
	static const char *const cases[][3] = {
		{ "{cs,cycels:u}", "    ^^^^^^", "did you mean 'cycles'?" },
		{ "sched:sched_swich", "^^^^^^^^^^^^^^^^^", "did you mean 'sched:sched_switch'?" },
		{ "perf::instrutcions", "^^^^^^^^^^^^^^^^^^",
		  "did you mean 'perf::INSTRUCTIONS'?" },
#ifdef __x86_64__
		{ "skl::inst_retird", "^^^^^^^^^^^^^^^^", "did you mean 'skl::INST_RETIRED'?" },
#endif
		{ "perf::cs:u=0", "^^^^^^^^^^^^", "would count in no mode" },
		{ "perf::cs:period=5", "^^^^^^^^^^^^^^^^^", "invalid event attribute" },
		{ "cs/perod=1/", "   ^^^^^", "did you mean 'period'?" },
		{ "fualts/period=1/", "^^^^^^", "did you mean 'faults'?" },
		{ "cpu_cor/inv/", "^^^^^^^", "no PMU 'cpu_cor'; did you mean 'cpu_core'?" },
		{ "cpu_core/umsk=1/", "         ^^^^", "did you mean 'umask'?" },
		{ "cpu_core/umask=256/", "         ^^^^^^^^^", "it has 8 bits" },
		{ "snoops/name=all/", "^^^^^^^^^^^^^^^^", "2 events, which cannot share one name" },
		{ "cs/period=0/", "   ^^^^^^^^", "needs a value" },
		{ "cs/period=ten/", "          ^^^", "must be a number" },
		{ "cs/period=1", "           ^", "expected '/'" },
		{ "cycles:ux", "        ^", "expected a modifier" },
		{ "cycles:", "      ^", "expected a modifier" },
		{ "cycles:pppp", "          ^", ":ppp" },
		{ "cs,{a,b", "   ^", "no '}'" },
		{ "{cs,{cs}}", "    ^", "do not nest" },
		{ "cs,,cs", "   ^", "expected an event" },
		{ "", "^", "expected an event" },
		{ "cs cs", "   ^", "expected ','" },
		{ "mem:here", "    ^^^^", "expected an address" },
		{ "mem:8/3", "      ^", "1, 2, 4 or 8" },
		{ "mem:8:wx", "      ^^", "not both" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GArray) events = event_list_new();
		g_autofree char *end = g_strdup_printf("\n  %s\n  %s", cases[i][0], cases[i][1]);
		GError *error = NULL;

		assert_false(event_list_parse(events, cases[i][0], fake_sysfs(), &error));
		assert_int_equal(events->len, 0);
		assert_int_equal(error->code, TALLY_ERROR_INVALID);
		if (!g_str_has_suffix(error->message, end))
			fail_msg("%s", error->message);
		assert_error(error, cases[i][2]);
	}
}

static void limits_and_a_missing_tracefs_are_named(void **state)
{
	g_autoptr(GArray) events = event_list_new();
	g_autoptr(GString) many = g_string_new("cs");
	g_autofree char *huge = g_strnfill(EVENT_MAX_LIST_BYTES + 1, 'x');
	GError *error = NULL;

	for (int i = 0; i < TALLY_MAX_READINGS; i++)
		g_string_append(many, ",cs");
	assert_false(event_list_parse(events, many->str, fake_sysfs(), &error));
	assert_error(error, "at most 1024 events");
	assert_false(event_list_parse(events, huge, fake_sysfs(), &error));
	assert_error(error, "at most 16384 bytes");
	assert_false(event_list_parse(events, "sched:sched_switch", "/nonexistent", &error));
	assert_error(error, "mount -t tracefs");
	assert_false(event_list_parse(events, "a\033[2Jb", fake_sysfs(), &error));
	assert_null(strchr(error->message, '\033'));
	assert_error(error, "unknown event");
}

static const char *pick(GRand *dice, const char *const *choices)
{
	return choices[g_rand_int(dice) % g_strv_length((char **)choices)];
}

/* An event's name is its identity: typed again, it gives the same event, whatever was around it. */
static void names_of_random_lists_parse_to_the_same_events(void **state)
{
	static const char *const bases[] = {
		"cs", "cycles", "r1a8", "dTLB-loads", "mem:64:w", "mem-loads", "sched:sched_switch",
		NULL
	};
	static const char *const terms[] = { "", "/period=7/", "/freq=0x10/", NULL };
	static const char *const modifiers[] = { "", "", ":u", ":k", ":D", ":upp", ":S:k", NULL };
	g_autoptr(GRand) dice = g_rand_new_with_seed(2);

	for (int round = 0; round < 300; round++) {
		g_autoptr(GString) text = g_string_new("{");
		unsigned count = 1 + g_rand_int(dice) % 4;

		for (unsigned i = 0; i < count; i++)
			g_string_append_printf(text, "%s%s%s%s", i ? "," : "", pick(dice, bases),
					       pick(dice, terms), pick(dice, modifiers));
		g_string_append_printf(text, "}%s", pick(dice, modifiers));

		g_autoptr(GArray) events = event_list_new();
		g_autoptr(GError) error = NULL;

		if (!event_list_parse(events, text->str, fake_sysfs(), &error)) {
			assert_contains(error->message, ":ppp");
			continue;
		}
		assert_int_equal(events->len, count);
		for (unsigned i = 0; i < count; i++) {
			g_autoptr(GArray) again = parse(EVENT(events, i)->name);
			struct perf_event_attr first = { 0 }, second = { 0 };

			event_encode(EVENT(events, i), EVENT(events, i)->encodings, &first);
			event_encode(EVENT(again, 0), EVENT(again, 0)->encodings, &second);
			first.exclude_hv = second.exclude_hv;
			assert_memory_equal(&first, &second, sizeof(first));
			assert_string_equal(EVENT(again, 0)->name, EVENT(events, i)->name);
		}
	}
}

static void lists_of_cpus_may_have_holes(void **state)
{
	static const char *const bad[] = { "", "1,", "3-1", "a", "-1", "8192", "1-2-3" };
	struct cpus cpus;
	int sum = 0;

	assert_true(cpus_parse("0-2, 63-64,8191", &cpus, NULL));
	CPUS_FOREACH (cpu, &cpus)
		sum += cpu;
	assert_int_equal(sum, 0 + 1 + 2 + 63 + 64 + 8191);
	assert_int_equal(cpus_count(&cpus), 6);
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_false(cpus_parse(bad[i], &cpus, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_has_its_name_and_encoding),
		cmocka_unit_test(an_event_counts_only_on_the_cpus_of_its_pmu),
		cmocka_unit_test(each_copy_of_a_pmu_gets_an_event_of_its_own),
		cmocka_unit_test(an_event_has_the_unit_that_sysfs_gives),
		cmocka_unit_test(groups_share_their_modifiers_and_keep_their_own_periods),
		cmocka_unit_test(the_modes_in_a_vendors_name_are_obeyed),
		cmocka_unit_test(a_mistake_is_pointed_at),
		cmocka_unit_test(limits_and_a_missing_tracefs_are_named),
		cmocka_unit_test(names_of_random_lists_parse_to_the_same_events),
		cmocka_unit_test(lists_of_cpus_may_have_holes),
	};

	/* Lets libpfm4 encode for CPUs that this machine does not have. */
	g_setenv("LIBPFM_ENCODE_INACTIVE", "1", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
