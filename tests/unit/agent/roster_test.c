#include "agent/control/roster.h"

#include "tests/support/unit.h"

double __wrap_budget_update(struct budget *budget, struct usage now);

double __wrap_budget_update(struct budget *budget, struct usage now)
{
	budget->shed = 0.5 - budget->shed;
	return 1 - budget->shed;
}

static void keep_line(const char *domain, GLogLevelFlags level, const char *message, void *lines)
{
	g_ptr_array_add(lines, g_strdup(message));
}

static void a_budget_that_flaps_does_not_flood_the_log(void **state)
{
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	Roster *roster = roster_new(NULL, -1);

	g_log_set_default_handler(keep_line, lines);
	for (int tick = 0; tick < 600; tick++)
		roster_tick(roster);
	g_log_set_default_handler(g_log_default_handler, NULL);
	roster_free(roster);
	assert_in_range(lines->len, 2, 30);
	assert_non_null(strstr(lines->pdata[0], "keeps fewer samples"));
	assert_non_null(strstr(lines->pdata[lines->len - 1], "keeps every sample again"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_budget_that_flaps_does_not_flood_the_log),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
