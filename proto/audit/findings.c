#include "proto/audit/findings.h"

#include <math.h>

#define MOST_HOSTS_NAMED 5

static void finding_clear(gpointer data)
{
	struct finding *finding = data;

	g_free(finding->message);
	g_clear_pointer(&finding->hosts, g_ptr_array_unref);
}

GArray *findings_new(void)
{
	GArray *findings = g_array_new(false, false, sizeof(struct finding));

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

GPtrArray *blame_worst(Blame *blame)
{
	GPtrArray *hosts = g_ptr_array_new();
	GHashTableIter iter;
	gpointer host;

	g_hash_table_iter_init(&iter, blame);
	while (g_hash_table_iter_next(&iter, &host, NULL))
		g_ptr_array_add(hosts, host);
	g_ptr_array_sort_with_data(hosts, compare_blamed, blame);
	g_ptr_array_set_size(hosts, MIN(hosts->len, MOST_HOSTS_NAMED));
	return hosts;
}

static void apply(const struct rule *rule, const struct total *total, GArray *findings)
{
	g_autoptr(GHashTable) blame = blame_new();
	struct evidence evidence = { total };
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

	struct finding finding = {
		.code = rule->code,
		.verdict = evidence.share >= rule->warning_share ? rule->verdict : VERDICT_SOUND,
		.event = total->event,
		.share = evidence.share,
		.hosts = blame_worst(blame),
	};

	rule->explain(&evidence, &finding);
	if (finding.message)
		g_array_append_val(findings, finding);
	else
		finding_clear(&finding);
}

GArray *findings_of(const Books *books)
{
	GArray *findings = findings_new();

	for (const struct rule *rule = counter_rules; rule->code; rule++)
		for (size_t i = 0; i < books->totals->len; i++)
			apply(rule, books->totals->pdata[i], findings);
	for (const struct rule *rule = sample_rules; rule->code; rule++) {
		for (size_t i = 0; i < books->totals->len; i++) {
			const struct total *total = books->totals->pdata[i];

			if (total->facts.flags & TALLY_FLAG(SAMPLED))
				apply(rule, total, findings);
		}
	}
	delivery_check(books, findings);
	return findings;
}

enum verdict findings_verdict(const GArray *findings)
{
	enum verdict verdict = VERDICT_SOUND;

	for (size_t i = 0; i < findings->len; i++)
		verdict = MAX(verdict, g_array_index(findings, struct finding, i).verdict);
	return verdict;
}

const char *findings_verdict_name(enum verdict verdict)
{
	static const char *const names[] = { "sound", "degraded", "suspect" };

	return names[verdict];
}

static int compare_findings(gconstpointer left, gconstpointer right)
{
	const struct finding *a = left, *b = right;

	return (int)b->verdict - (int)a->verdict;
}

json_t *findings_json(GArray *findings)
{
	json_t *list = json_array();

	g_array_sort(findings, compare_findings);
	for (size_t i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);
		json_t *hosts = json_array();

		for (size_t h = 0; finding->hosts && h < finding->hosts->len; h++)
			json_array_append_new(hosts, tally_json_text(finding->hosts->pdata[h]));
		json_array_append_new(
			list,
			json_pack("{ss ss so so ss so so}", "code", finding->code, "severity",
				  finding->verdict == VERDICT_SOUND ? "note" : "warning", "event",
				  tally_json_text(finding->event), "message",
				  tally_json_text(finding->message), "advice", finding->advice,
				  "share", share_json(finding->share), "hosts", hosts));
	}
	return list;
}

struct tally_digits percent_text(double share)
{
	struct tally_digits digits;

	if (share > 0 && share < 0.0005)
		g_strlcpy(digits.text, "under 0.1%", sizeof(digits.text));
	else
		g_snprintf(digits.text, sizeof(digits.text), "%.1f%%", 100 * share);
	return digits;
}

json_t *share_json(double share)
{
	return tally_json_real(round(share * 1e6) / 1e6);
}
