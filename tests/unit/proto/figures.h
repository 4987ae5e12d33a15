/* Facts as a person would report them, and questions to ask of an audit's JSON. */
#pragma once

#include "tally/audit/audit.h"
#include "tests/support/unit.h"

/* A counter that ran for all of `duration_ns`. */
struct tally_facts figures_counted(uint64_t count, uint64_t duration_ns);
/* One that ran for that share of a second, and was scaled to `scaled`. */
struct tally_facts figures_scaled(uint64_t scaled, double running);
/* One that was sampled over a second at a fixed period, with whole stacks. */
struct tally_facts figures_sampled(uint64_t count, uint64_t kept, uint64_t period);
void figures_add_samples(struct tally_facts *facts, uint64_t kept, uint64_t period);

/* Adds an event of a host; the source follows from the host's name. */
void figures_enter(TallyAudit *audit, const char *host, const char *event, unsigned position,
		   unsigned group, struct tally_facts facts);
json_t *figures_json(const TallyAudit *audit);
json_t *figures_runs_json(const TallyAudit *const *audits, size_t n_runs);
void figures_describe(GString *out, const TallyAudit *audit);
void figures_expect_sound(const TallyAudit *audit);
/* The AUDIT of one event. */
json_t *figures_audit(const char *event, struct tally_facts facts);

/* The value at a path such as "events.0.ledger.lost", which must exist. */
const json_t *figures_at(const json_t *json, const char *path);
/* The first finding with that code, or NULL. */
const json_t *figures_finding(const json_t *audit, const char *code);
/* Asserts the verdict, and exactly these codes among the warnings: sorted, with spaces between. */
void figures_expect(const json_t *audit, const char *verdict, const char *warnings);

#define assert_number(json, path, expected)                                                        \
	assert_string_equal(tally_digits(tally_json_sum_value(figures_at(json, path))).text,       \
			    tally_digits(expected).text)
#define assert_text(json, path, part)                                                              \
	assert_contains(json_string_value(figures_at(json, path)), part)
#define assert_unknown(json, path) assert_true(json_is_null(figures_at(json, path)))
