/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/program.h"

const char *report_mode_name(enum server_mode mode)
{
	return mode == SERVER_ASYNC ? "async" : "waiting";
}

void report_heading(void)
{
	puts("                    requests/s   others' share  longest           stalled");
	puts("mode    victims  before during   least  median  gap, ms  clients READs  for, s");
}

void report_trial(const struct trial *trial, const struct outcome *outcome)
{
	printf("%-7s %7" PRIu32 " %7.0f %6.0f %6.1f%% %6.1f%% %8" PRIu64
	       " %8" PRIu32 " %5zu %7.2f\n",
	       report_mode_name(trial->mode), trial->victims,
	       outcome->rate_before, outcome->rate_during,
	       100 * outcome->least_share, 100 * outcome->median_share,
	       outcome->longest_gap / NS_PER_MS, outcome->stalled_clients,
	       outcome->stalled_reads,
	       (double)outcome->outstanding / FT_NS_PER_S);
	fflush(stdout);
}

void report_single(const struct rig *rig, enum server_mode mode)
{
	printf("%s, single client: the threads completed",
	       report_mode_name(mode));
	for (uint32_t i = 0; i < rig->threads; i++)
		printf(" %" PRIu64, server_completed_by(rig->server, i));
	printf(" requests; peer_room() put off %zu\n",
	       server_load(rig->server).put_off);
	fflush(stdout);
}
