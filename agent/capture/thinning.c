/*
 * Keeping every tenth sample would keep step with any work that repeats in ten periods, and tossing
 * a coin for each would make totals noisy. Chromy's sequential method does neither: in effect it
 * keeps one sample, at random, out of each ten in a row.
 */
#include "agent/capture/thinning.h"

bool thinning_keeps(struct thinning *thinning, double share, GRand *dice)
{
	double before = thinning->due, after = before + share;
	bool was_ahead = thinning->ahead;

	if (after < 1) {
		thinning->due = after;
		thinning->ahead = was_ahead || g_rand_double(dice) * (1 - before) < share;
		return thinning->ahead && !was_ahead;
	}
	/*
	 * This sample straddles two runs. It is the last chance of one, and the first of the next.
	 */
	thinning->due = after - 1;
	thinning->ahead = was_ahead && g_rand_double(dice) * before < thinning->due;
	return !was_ahead || thinning->ahead;
}
