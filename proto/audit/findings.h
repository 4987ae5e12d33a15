/* Findings, and the rules that make them. docs/audit.md gives each threshold with its reason. */
#pragma once

#include "proto/audit/books.h"

/* A finding's effect on the verdict. One that leaves it sound is a note. */
enum verdict { VERDICT_SOUND, VERDICT_DEGRADED, VERDICT_SUSPECT };

struct finding {
	const char *code;
	enum verdict verdict;
	const char *event; /* NULL if it is about no one event */
	char *message;	   /* owned */
	const char *advice;
	double share;	  /* NaN where unknown */
	GPtrArray *hosts; /* the worst first; owned, and may be NULL */
};

/* How much of an account a rule objects to, and out of how much. Any unit that adds will do. */
struct harm {
	double amount, out_of;
};

/* What a rule found for one event, summed over its accounts. */
struct evidence {
	const struct total *total;
	const struct account *worst;
	double amount, share;
};

/* A table of rules ends with a row of zeros. */
struct rule {
	const char *code;
	double note_share, warning_share;
	enum verdict verdict; /* from warning_share up */
	struct harm (*measure)(const struct account *account);
	/* Sets the message and advice, or neither to withdraw. It may lower the verdict. */
	void (*explain)(const struct evidence *evidence, struct finding *finding);
};

extern const struct rule counter_rules[], sample_rules[];
/* Adds the findings that are about batches rather than one event. */
void delivery_check(const Books *books, GArray *findings);
json_t *delivery_coverage_json(const Books *books);

/* An array of struct finding, which borrows from the books. */
GArray *findings_new(void);
GArray *findings_of(const Books *books);
enum verdict findings_verdict(const GArray *findings);
const char *findings_verdict_name(enum verdict verdict);
/* The gravest first. */
json_t *findings_json(GArray *findings);

/* Names the hosts that did the most harm. Amounts for one name add up. */
typedef GHashTable Blame;
Blame *blame_new(void);
void blame_add(Blame *blame, const char *host, double amount);
GPtrArray *blame_worst(Blame *blame);

/* For messages, within one statement: "1.3%" and "1,024". */
struct tally_digits percent_text(double share);
#define NUMBER(value) (tally_digits_grouped(value).text)
#define PERCENT(share) (percent_text(share).text)

/* Rounded, so that the order in which hosts were added does not show. null for NaN. */
json_t *share_json(double share);
