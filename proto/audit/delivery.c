/* Rules about whole batches: whether they all arrived, and at the right time. */
#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/findings.h"

#define WARNING_SHARE 0.01
#define STOPPED_NOTE_SHARE 0.01

struct gaps {
	u128 windows, batches, stubs, silent_hosts;
	double missing_ns, expected_ns;
};

/* A host with no hole that is not overdue is only waiting for its next upload. */
static uint64_t missing_ns(const struct tally_audit_coverage *host)
{
	if (!host->silent && !host->batches_missing)
		return 0;
	return host->expected_ns - MIN(host->covered_ns, host->expected_ns);
}

static struct gaps find_gaps(const Books *books, Blame *blame)
{
	struct gaps gaps = { 0 };

	for (size_t i = 0; i < books->accounts->len; i++) {
		const struct account *account = books->accounts->pdata[i];
		const u128 *sum = account->facts.sum;

		if (account != books_fullest_peer(account) || !sum[SUM_WINDOWS])
			continue;

		/* A collector knows better, since it also sees the batches outside the range. */
		uint64_t holes = books->coverage->len ? 0 : ledger_holes(&account->facts);

		gaps.windows += sum[SUM_WINDOWS];
		gaps.stubs += sum[SUM_STUBS];
		gaps.batches += holes;
		blame_add(blame, account->host,
			  (double)(holes + sum[SUM_STUBS]) * sum[SUM_COVERED_NS] /
				  sum[SUM_WINDOWS]);
	}
	for (size_t i = 0; i < books->coverage->len; i++) {
		const struct tally_audit_coverage *host =
			&g_array_index(books->coverage, struct tally_audit_coverage, i);

		gaps.batches += host->batches_missing;
		gaps.silent_hosts += host->silent;
		gaps.missing_ns += missing_ns(host);
		gaps.expected_ns += host->expected_ns;
		blame_add(blame, host->host,
			  missing_ns(host) + host->batches_missing + host->silent);
	}
	return gaps;
}

static void append_count(GString *out, u128 count, const char *one, const char *many)
{
	if (count)
		g_string_append_printf(out, "%s%s %s", out->len ? ", " : "", NUMBER(count),
				       count == 1 ? one : many);
}

static void check_batches(const Books *books, GArray *findings)
{
	g_autoptr(GHashTable) blame = blame_new();
	struct gaps gaps = find_gaps(books, blame);

	if (!gaps.batches && !gaps.stubs && !gaps.silent_hosts)
		return;

	double by_number = (gaps.batches + gaps.stubs) / fmax(gaps.windows + gaps.batches, 1);
	double share = fmax(by_number, gaps.missing_ns / fmax(gaps.expected_ns, 1));
	GString *message = g_string_new(NULL);

	append_count(message, gaps.batches, "batch is missing", "batches are missing");
	append_count(message, gaps.stubs, "batch came without its stacks",
		     "batches came without their stacks");
	append_count(message, gaps.silent_hosts, "host is silent", "hosts are silent");
	g_string_append_printf(message, ": %s of the time has no profile", PERCENT(share));

	struct tally_finding finding = {
		.code = "batches_missing",
		.verdict = share >= WARNING_SHARE ? VERDICT_DEGRADED : VERDICT_SOUND,
		.message = g_string_free(message, false),
		.advice = gaps.silent_hosts ? "check the agent on those hosts, or retire one with "
					      "DELETE /v1/hosts/ID"
					    : advice_text(ADVICE_BATCHES_MISSING),
		.share = share,
		.hosts = blame_worst(blame),
		.n_hosts = g_hash_table_size(blame),
	};

	g_array_append_val(findings, finding);
}

/* Someone chose to stop the capture, so nothing is lost. But the host may have worked meanwhile. */
static void check_stops(const Books *books, GArray *findings)
{
	g_autoptr(GHashTable) blame = blame_new();
	double stopped_ns = 0, expected_ns = 0;

	for (size_t i = 0; i < books->coverage->len; i++) {
		const struct tally_audit_coverage *host =
			&g_array_index(books->coverage, struct tally_audit_coverage, i);

		stopped_ns += host->stopped_ns;
		expected_ns += host->expected_ns;
		blame_add(blame, host->host, host->stopped_ns);
	}

	double share = stopped_ns / fmax(stopped_ns + expected_ns, 1);

	if (share < STOPPED_NOTE_SHARE)
		return;

	struct tally_finding finding = {
		.code = "capture_stopped",
		.message =
			g_strdup_printf("the capture was stopped and started again, so %s of the "
					"time has no profile",
					PERCENT(share)),
		.advice = "totals and shares are of the time when it ran; the timeline shows when",
		.share = share,
		.hosts = blame_worst(blame),
		.n_hosts = g_hash_table_size(blame),
	};

	g_array_append_val(findings, finding);
}

static void check_clocks(const Books *books, GArray *findings)
{
	g_autoptr(GHashTable) blame = blame_new();
	double skewed_ns = 0, covered_ns = 0;
	uint64_t ahead_ns = 0, behind_ns = 0;

	for (size_t i = 0; i < books->accounts->len; i++) {
		const struct account *account = books->accounts->pdata[i];
		const uint64_t *high = account->facts.high;
		uint64_t skew_ns = MAX(high[HIGH_CLOCK_AHEAD_NS], high[HIGH_CLOCK_BEHIND_NS]);

		if (account != books_fullest_peer(account))
			continue;
		covered_ns += account->facts.sum[SUM_COVERED_NS];
		if (skew_ns <= TALLY_MOST_SKEW_NS)
			continue;
		skewed_ns += account->facts.sum[SUM_COVERED_NS];
		ahead_ns = MAX(ahead_ns, high[HIGH_CLOCK_AHEAD_NS]);
		behind_ns = MAX(behind_ns, high[HIGH_CLOCK_BEHIND_NS]);
		blame_add(blame, account->host, skew_ns);
	}
	for (size_t i = 0; i < books->coverage->len; i++) {
		const struct tally_audit_coverage *host =
			&g_array_index(books->coverage, struct tally_audit_coverage, i);
		uint64_t *furthest_ns = host->skew_ns > 0 ? &ahead_ns : &behind_ns;
		uint64_t skew_ns = ABS(host->skew_ns);

		if (!skew_ns)
			continue;
		covered_ns += host->expected_ns;
		skewed_ns += host->expected_ns;
		*furthest_ns = MAX(*furthest_ns, skew_ns);
		blame_add(blame, host->host, skew_ns);
	}
	if (!ahead_ns && !behind_ns)
		return;

	double share = skewed_ns / fmax(covered_ns, 1);
	struct tally_finding finding = {
		.code = "clock_skew",
		.verdict = share >= WARNING_SHARE ? VERDICT_DEGRADED : VERDICT_SOUND,
		.message = g_strdup_printf(
			"%s of the data comes from clocks up to %s s %s the collector's, and is "
			"filed at the wrong time",
			PERCENT(share), NUMBER(MAX(ahead_ns, behind_ns) / NS_PER_S),
			ahead_ns > behind_ns ? "ahead of" : "behind"),
		.advice = "synchronise the clocks of those hosts and of the collector",
		.share = share,
		.hosts = blame_worst(blame),
		.n_hosts = g_hash_table_size(blame),
	};

	g_array_append_val(findings, finding);
}

static void check_expiry(const TallyAudit *audit, GArray *findings)
{
	if (!audit->expired_before_ns)
		return;

	struct tally_finding finding = {
		.code = "data_expired",
		.verdict = VERDICT_DEGRADED,
		.message = g_strdup_printf("data from before %s was erased early, because the "
					   "store was short of space",
					   tally_time_text(audit->expired_before_ns).text),
		.advice =
			"ask for a later range, and raise the collector's --max-size to keep more",
		.share = NAN,
	};

	g_array_append_val(findings, finding);
}

static void check_damage(const TallyAudit *audit, GArray *findings)
{
	if (!audit->damaged)
		return;

	struct tally_finding finding = {
		.code = "data_damaged",
		.verdict = VERDICT_DEGRADED,
		.message = g_strdup("data that this answer may need was damaged in the store, and "
				    "is left out"),
		.advice =
			"run tally-collector --check to see what is damaged, and restore a backup "
			"to get it back",
		.share = NAN,
	};

	g_array_append_val(findings, finding);
}

static void check_imports(const TallyAudit *audit, GArray *findings)
{
	if (!audit->imports_left_out)
		return;

	struct tally_finding finding = {
		.code = "imports_left_out",
		.message = g_strdup_printf("%s imported profile%s left out, since imports are "
					   "never added to agents' samples",
					   NUMBER(audit->imports_left_out),
					   audit->imports_left_out == 1 ? " is" : "s are"),
		.advice = "ask with imports=only to see the imports",
		.share = NAN,
	};

	g_array_append_val(findings, finding);
}

void delivery_check(const Books *books, GArray *findings)
{
	check_batches(books, findings);
	check_stops(books, findings);
	check_clocks(books, findings);
	check_expiry(books->audit, findings);
	check_damage(books->audit, findings);
	check_imports(books->audit, findings);
}

static int compare_gaps(gconstpointer left, gconstpointer right)
{
	const struct tally_audit_coverage *a = left, *b = right;

	if (missing_ns(a) != missing_ns(b))
		return missing_ns(a) > missing_ns(b) ? -1 : 1;
	return strcmp(a->host, b->host);
}

struct tally_coverage_result delivery_coverage(const Books *books)
{
	g_autoptr(GArray) gaps = g_array_new(false, false, sizeof(struct tally_audit_coverage));
	struct tally_coverage_result all = { books->coverage->len };

	for (size_t i = 0; i < books->coverage->len; i++) {
		const struct tally_audit_coverage *host =
			&g_array_index(books->coverage, struct tally_audit_coverage, i);

		all.expected_ns += MAX(host->expected_ns, host->covered_ns);
		all.covered_ns += host->covered_ns;
		all.batches_missing += host->batches_missing;
		all.silent_hosts += host->silent;
		if (host->silent || host->batches_missing)
			g_array_append_vals(gaps, host, 1);
	}
	g_array_sort(gaps, compare_gaps);
	all.n_worst = MIN(gaps->len, TALLY_COVERAGE_LISTED);
	for (size_t i = 0; i < all.n_worst; i++) {
		all.worst[i] = g_array_index(gaps, struct tally_audit_coverage, i);
		all.worst[i].host = g_strdup(all.worst[i].host);
	}
	return all;
}
