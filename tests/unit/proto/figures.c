#include "tests/unit/proto/figures.h"

#include "tally/base/list.h"

struct tally_facts figures_counted(uint64_t count, uint64_t duration_ns)
{
	return (struct tally_facts){
		.sum = { [SUM_WINDOWS] = 1,
			 [SUM_COVERED_NS] = duration_ns,
			 [SUM_COUNT] = count,
			 [SUM_ESTIMATE] = count,
			 [SUM_ENABLED_NS] = duration_ns,
			 [SUM_RUNNING_NS] = duration_ns },
		.low = { [LOW_WINDOW] = 1 },
		.high = { [HIGH_WINDOW] = 1, [HIGH_INSTANCES] = 1 },
		.flags = TALLY_FLAG(OPENED),
	};
}

struct tally_facts figures_scaled(uint64_t scaled, double running)
{
	struct tally_facts facts = figures_counted(scaled, NS_PER_S);

	facts.sum[SUM_COUNT] = scaled * running;
	facts.sum[SUM_RUNNING_NS] = NS_PER_S * running;
	return facts;
}

void figures_add_samples(struct tally_facts *facts, uint64_t kept, uint64_t period)
{
	struct tally_facts more = {
		.sum = { [SUM_KEPT] = kept,
			 [SUM_KEPT_WEIGHT] = (u128)kept * period,
			 [SUM_ENDING + TALLY_ENDING(ROOT)] = kept },
		.low = { [LOW_PERIOD] = kept ? period : 0 },
		.high = { [HIGH_PERIOD] = kept ? period : 0, [HIGH_PENDING_BOUND] = period - 1 },
		.real = { [REAL_WEIGHT_SQUARES] = (double)kept * period * period },
		.flags = TALLY_FLAG(SAMPLED),
	};

	tally_facts_add(facts, &more);
}

struct tally_facts figures_sampled(uint64_t count, uint64_t kept, uint64_t period)
{
	struct tally_facts facts = figures_counted(count, NS_PER_S);

	figures_add_samples(&facts, kept, period);
	return facts;
}

void figures_enter(TallyAudit *audit, const char *host, const char *event, unsigned position,
		   unsigned group, struct tally_facts facts)
{
	tally_audit_add(audit, &(struct tally_audit_entry){ g_str_hash(host), host, event, position,
							    group, &facts });
}

json_t *figures_json(const TallyAudit *audit)
{
	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);

	return tally_audit_write_json(result);
}

json_t *figures_runs_json(const TallyAudit *const *audits, size_t n_runs)
{
	g_autoptr(TallyRunsResult) result = tally_audit_evaluate_runs(audits, n_runs);

	return tally_runs_write_json(result);
}

void figures_describe(GString *out, const TallyAudit *audit)
{
	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);

	tally_audit_write_text(out, result);
}

void figures_expect_sound(const TallyAudit *audit)
{
	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);

	assert_int_equal(result->verdict, VERDICT_SOUND);
}

json_t *figures_audit(const char *event, struct tally_facts facts)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	figures_enter(audit, "host", event, 0, 0, facts);
	return figures_json(audit);
}

const json_t *figures_at(const json_t *json, const char *path)
{
	g_auto(GStrv) steps = g_strsplit(path, ".", 0);

	for (char **step = steps; *step; step++)
		json = json_is_array(json) ? json_array_get(json, g_ascii_strtoull(*step, NULL, 10))
					   : json_object_get(json, *step);
	if (!json)
		fail_msg("there is no %s", path);
	return json;
}

const json_t *figures_finding(const json_t *audit, const char *code)
{
	const json_t *findings = figures_at(audit, "findings");

	for (size_t i = 0; i < json_array_size(findings); i++)
		if (g_str_equal(json_string_value(figures_at(json_array_get(findings, i), "code")),
				code))
			return json_array_get(findings, i);
	return NULL;
}

static int compare_texts(gconstpointer a, gconstpointer b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void figures_expect(const json_t *audit, const char *verdict, const char *warnings)
{
	g_autoptr(GPtrArray) codes = tally_list_new(NULL);
	const json_t *findings = figures_at(audit, "findings");

	for (size_t i = 0; i < json_array_size(findings); i++) {
		const char *code, *severity, *message, *advice;

		assert_int_equal(json_unpack(json_array_get(findings, i), "{ss ss ss ss}", "code",
					     &code, "severity", &severity, "message", &message,
					     "advice", &advice),
				 0);
		assert_true(*message && *advice);
		if (g_str_equal(severity, "warning") &&
		    !g_ptr_array_find_with_equal_func(codes, code, g_str_equal, NULL))
			tally_list_add(codes, (char *)code);
	}
	g_ptr_array_sort(codes, compare_texts);

	g_autofree char *found = g_strjoinv(" ", (char **)codes->pdata);

	assert_string_equal(found, warnings);
	assert_string_equal(json_string_value(figures_at(audit, "verdict")), verdict);
}
