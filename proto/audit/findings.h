/* Findings, and the rules that make them. docs/audit.md gives each threshold with its reason. */
#pragma once

#include "proto/audit/books.h"

/* How much of an account a rule objects to, and out of how much. Any unit that adds will do. */
struct harm {
	double amount, out_of;
};

/* What a rule found for one event, summed over its accounts. */
struct evidence {
	const struct total *total;
	const struct account *worst;
	double amount, share;
	const TallyAudit *audit;
};

/* Whose facts a rule is judged on. The selection's are used only where they are known. */
enum rule_scope { OF_HOSTS, OF_SELECTION };

struct rule {
	const char *code;
	double note_share, warning_share;
	enum tally_verdict verdict; /* from warning_share up */
	enum rule_scope scope;
	struct harm (*measure)(const struct account *account);
	/* Sets the message and advice, or neither to withdraw. It may lower the verdict. */
	void (*explain)(const struct evidence *evidence, struct tally_finding *finding);
};

/* The first two end with a row of zeros, and the third with NULL. */
extern const struct rule counter_rules[], service_rules[], *const sample_rules[];
/* It applies to every event, whether counted or sampled. */
extern const struct rule implausible_rule;
/* Adds the findings that are about batches rather than one event. */
void delivery_check(const Books *books, GArray *findings);
struct tally_coverage_result delivery_coverage(const Books *books);

/* An array of struct tally_finding. */
GArray *findings_new(void);
GArray *findings_of(const Books *books);
/* Puts the gravest first, and returns the verdict that they lead to. */
enum tally_verdict findings_rank(GArray *findings);

/* Names the hosts that did the most harm. Amounts for one name add up. */
typedef GHashTable Blame;
Blame *blame_new(void);
void blame_add(Blame *blame, const char *host, double amount);
GStrv blame_worst(Blame *blame);

/* For messages, within one statement: "1.3%" and "1,024". */
struct tally_digits percent_text(double share);
#define NUMBER(value) (tally_digits_grouped(value).text)
#define PERCENT(share) (percent_text(share).text)
