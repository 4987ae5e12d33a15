#include "proto/audit/findings.h"

#include <math.h>

#include "proto/audit/selection.h"

#define MOST_HOSTS_NAMED 5

static void finding_clear(gpointer data)
{
	struct tally_finding *finding = data;

	g_free(finding->message);
	g_free(finding->event);
	g_strfreev(finding->hosts);
}

GArray *findings_new(void)
{
	GArray *findings = g_array_new(false, false, sizeof(struct tally_finding));

	g_array_set_clear_func(findings, finding_clear);
	return findings;
}

Blame *blame_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
}

void blame_add(Blame *blame, const char *host, double amount)
{
	if (amount <= 0 || !*host)
		return;

	double *sum = g_hash_table_lookup(blame, host);

	if (!sum) {
		sum = g_new0(double, 1);
		g_hash_table_insert(blame, (gpointer)host, sum);
	}
	*sum += amount;
}

static int compare_blamed(gconstpointer left, gconstpointer right, gpointer blame)
{
	const char *a = *(const char *const *)left, *b = *(const char *const *)right;
	const double *of_a = g_hash_table_lookup(blame, a), *of_b = g_hash_table_lookup(blame, b);

	return *of_a > *of_b ? -1 : *of_a < *of_b ? 1 : strcmp(a, b);
}

GStrv blame_worst(Blame *blame)
{
	g_autoptr(GPtrArray) hosts = g_ptr_array_new();
	GHashTableIter iter;
	gpointer host;

	g_hash_table_iter_init(&iter, blame);
	while (g_hash_table_iter_next(&iter, &host, NULL))
		g_ptr_array_add(hosts, host);
	g_ptr_array_sort_with_data(hosts, compare_blamed, blame);
	g_ptr_array_set_size(hosts, MIN(hosts->len, MOST_HOSTS_NAMED));
	g_ptr_array_add(hosts, NULL);
	return g_strdupv((char **)hosts->pdata);
}

static void apply(const Books *books, const struct rule *rule, const struct total *total,
		  GArray *findings)
{
	g_autoptr(GHashTable) blame = blame_new();
	struct evidence evidence = { total, .audit = books->audit };
	double out_of = 0, most = 0;

	for (size_t i = 0; i < total->accounts->len; i++) {
		const struct account *account = total->accounts->pdata[i];
		struct harm harm = rule->measure(account);

		out_of += harm.out_of;
		if (harm.amount <= 0)
			continue;
		evidence.amount += harm.amount;
		blame_add(blame, account->host, harm.amount);
		if (!evidence.worst || harm.amount > most ||
		    (harm.amount == most && strcmp(account->host, evidence.worst->host) < 0)) {
			most = harm.amount;
			evidence.worst = account;
		}
	}
	if (!evidence.worst)
		return;
	evidence.share = evidence.amount / fmax(out_of, evidence.amount);
	if (evidence.share < rule->note_share)
		return;

	struct tally_finding finding = {
		.code = rule->code,
		.verdict = evidence.share >= rule->warning_share ? rule->verdict : VERDICT_SOUND,
		.event = g_strdup(total->event),
		.share = evidence.share,
		.hosts = blame_worst(blame),
		.n_hosts = g_hash_table_size(blame),
	};

	rule->explain(&evidence, &finding);
	if (!finding.message) {
		finding_clear(&finding);
		return;
	}
	selection_judge_loss(books->audit, rule, &evidence, &finding);
	g_array_append_val(findings, finding);
}

/*
 * Applies the rule to copies of the accounts that have only the facts of their selected label sets.
 */
static void apply_to_selection(const Books *books, const struct rule *rule,
			       const struct total *total, GArray *findings)
{
	g_autoptr(GPtrArray) accounts = g_ptr_array_new_with_free_func(g_free);
	struct total selected = { total->event, .accounts = accounts };

	for (size_t i = 0; i < total->accounts->len; i++) {
		struct account *copy = g_memdup2(total->accounts->pdata[i], sizeof(*copy));

		if (copy->selected)
			copy->facts = *copy->selected;
		tally_facts_add(&selected.facts, &copy->facts);
		g_ptr_array_add(accounts, copy);
	}
	selected.facts.sum[SUM_SIDEBAND_LOST] = total->facts.sum[SUM_SIDEBAND_LOST];
	apply(books, rule, &selected, findings);
}

static void apply_all(const Books *books, const struct rule *rules, GArray *findings)
{
	for (const struct rule *rule = rules; rule->code; rule++)
		for (size_t i = 0; i < books->totals->len; i++)
			apply(books, rule, books->totals->pdata[i], findings);
}

GArray *findings_of(const Books *books)
{
	g_autoptr(Books) of_cgroups =
		books->audit->cgroups ? books_close(books->audit->cgroups) : NULL;
	GArray *findings = findings_new();

	for (size_t i = 0; i < books->totals->len; i++)
		apply(books, &implausible_rule, books->totals->pdata[i], findings);
	apply_all(books, counter_rules, findings);
	for (const struct rule *const *rule = sample_rules; *rule; rule++) {
		for (size_t i = 0; i < books->totals->len; i++) {
			const struct total *total = books->totals->pdata[i];

			if (!(total->facts.flags & TALLY_FLAG(SAMPLED)))
				continue;
			if ((*rule)->scope == OF_SELECTION)
				apply_to_selection(books, *rule, total, findings);
			else
				apply(books, *rule, total, findings);
		}
	}
	if (of_cgroups)
		apply_all(of_cgroups, service_rules, findings);
	delivery_check(books, findings);
	selection_add_findings(books, findings);
	return findings;
}

static int compare_findings(gconstpointer left, gconstpointer right)
{
	const struct tally_finding *a = left, *b = right;

	return (int)b->verdict - (int)a->verdict;
}

enum tally_verdict findings_rank(GArray *findings)
{
	g_array_sort(findings, compare_findings);
	return findings->len ? g_array_index(findings, struct tally_finding, 0).verdict
			     : VERDICT_SOUND;
}

struct tally_digits percent_text(double share)
{
	struct tally_digits digits;

	if (share > 0 && share < 0.0005)
		g_strlcpy(digits.text, "under 0.1%", sizeof(digits.text));
	else if (share > 0.9995 && share < 1)
		g_strlcpy(digits.text, "over 99.9%", sizeof(digits.text));
	else
		g_snprintf(digits.text, sizeof(digits.text), "%.1f%%", 100 * share);
	return digits;
}
