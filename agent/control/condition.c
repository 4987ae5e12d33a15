#include "agent/control/condition.h"

#include <math.h>

#include "tally/base/text.h"
#include "tally/base/units.h"

#define HOST_CPU "cpu"
#define MAX_PERCENT 1e6

static bool is_memory(const struct condition *condition)
{
	return condition->of_cgroup && condition->account == ACCOUNT_MEMORY;
}

static bool parse_subject(const char *name, struct condition *condition, GError **error)
{
	const char *names[ACCOUNTS + 2] = { HOST_CPU };

	for (enum account account = 0; account < ACCOUNTS; account++)
		names[account + 1] = account_event(account);
	condition->of_cgroup = !g_str_equal(name, HOST_CPU);
	condition->account = account_of_event(name);
	if (g_strv_contains(names, name))
		return true;

	const char *nearest = tally_text_nearest(name, names);
	g_autofree char *all = g_strjoinv(", ", (char **)names);

	return tally_fail(error, TALLY_ERROR_INVALID, "a trigger cannot watch '%.64s'\n  %s %s",
			  name, nearest ? "the nearest is" : "it watches one of", nearest ?: all);
}

static bool parse_threshold(const char *text, struct condition *condition, GError **error)
{
	uint64_t bytes = 0;
	char *rest;

	if (is_memory(condition)) {
		bool is_size = tally_parse_size(text, &bytes, error);

		condition->threshold = (double)bytes;
		return is_size;
	}

	double percent = g_ascii_strtod(text, &rest);
	double most = condition->of_cgroup ? MAX_PERCENT : 100;

	condition->threshold = percent / 100;
	if (g_ascii_isdigit(*text) && g_str_equal(g_strchug(rest), "%") && percent > 0 &&
	    percent < most)
		return true;
	return tally_fail(
		error, TALLY_ERROR_INVALID, "'%.64s' is no threshold for this trigger\n  %s", text,
		condition->of_cgroup
			? "give a percentage of the time above 0, such as 20%; 200% is two cores"
			: "give a percentage of all CPUs between 0 and 100, such as 80%");
}

bool condition_parse(const char *text, struct condition *condition, GError **error)
{
	g_autofree char *subject = g_ascii_strdown(text, (gssize)strcspn(text, "<>"));
	const char *sign = strpbrk(text, "<>");

	if (!sign)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"a trigger is a comparison with > or <\n  as in: trigger = cpu > 80%%");

	g_autofree char *threshold = g_strstrip(g_strdup(sign + 1 + (sign[1] == '=')));

	condition->is_below = *sign == '<';
	return parse_subject(g_strstrip(subject), condition, error) &&
	       parse_threshold(threshold, condition, error);
}

bool condition_holds(const struct condition *condition, double value)
{
	return condition->is_below ? value < condition->threshold : value > condition->threshold;
}

char *condition_describe(const struct condition *condition, double value)
{
	const char *subject = condition->of_cgroup ? account_event(condition->account) : HOST_CPU;
	char sign = condition->is_below ? '<' : '>';

	if (is_memory(condition))
		return g_strdup_printf("%s %c %.6gM, at %.6gM", subject, sign,
				       condition->threshold / MIB, round(value / MIB));
	return g_strdup_printf("%s %c %.6g%%, at %.0f%%", subject, sign, 100 * condition->threshold,
			       100 * value);
}
