/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* NFS copies with a server that is within its rights, but unlike Linux's. */
#include <unistd.h>

#include "test/nfs_client.h"

SUITE(nfs_transfers, set_up_nfs);

TestVersions(nfs_transfers, copies_odd_sizes_in_each_way)
{
	static const size_t sizes[] = { 0, 1, 4097, 16 * KIB, 200003 };

	for (enum nfs_map map = 0; map <= NFS_MAP_FMR; map++) {
		reset_nfs(map);
		nfs_params.map = map;
		pool.longest_list = 0;
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			assert_works(get(sizes[i]));
			assert_works(put(sizes[i]));
		}
		cr_assert(map != NFS_MAP_FMR || pool.longest_list == 1);
	}
}

TestVersions(nfs_transfers, asks_again_for_the_rest_of_short_reads_and_writes)
{
	for (enum nfs_map map = 0; map <= NFS_MAP_FMR; map++) {
		reset_nfs(map);
		nfs_params.map = map;
		nfsd.short_count = 5000;
		assert_works(get(100001));
		assert_works(put_new(100001));
		cr_assert_eq(nfsd.bytes_written, 100001);
	}
}

TestVersions(nfs_transfers, keeps_to_the_largest_request_of_the_server)
{
	nfs_job.pace.block = BUFFER_MAX_SIZE;
	nfs_params.map = NFS_MAP_FMR;
	assert_works(get(2 * MIB + 1));
	assert_works(put_new(2 * MIB + 1));
	cr_assert(wire.seen[NFS_READ] == 3 && wire.seen[NFS_WRITE] == 3);

	reset_nfs(1);
	nfs_params.max_read = 8 * KIB;
	nfs_params.max_write = 4 * KIB;
	assert_works(get(16 * KIB));
	assert_works(put_new(16 * KIB));
	cr_assert(wire.seen[NFS_READ] == 2 && wire.seen[NFS_WRITE] == 4);
}

/* The server asserts that each call and each reply fits. */
Test(nfs_transfers, fills_chunk_lists_up_to_the_inline_limit)
{
	if (getpagesize() > 4096)
		cr_skip_test("such large pages cannot fill a list");
	for (size_t limit = 0; limit <= 4 * KIB; limit += KIB) {
		for (enum nfs_map map = 0; map < NFS_MAP_FMR; map++) {
			reset_nfs(1);
			nfsd.inline_limit = limit;
			nfs_params.map = map;
			nfs_job.pace.block = MIB;
			assert_works(get(MIB + 1));
			assert_works(put(MIB + 1));
		}
		cr_assert_gt(nfsd.longest_call, MAX(limit, KIB) - 64);
	}
}

TestVersions(nfs_transfers, sends_no_longer_a_list_than_linux_unless_told_to)
{
	wire.can_invalidate = false;
	for (size_t pages = 16; pages <= 17; pages++) {
		nfs_job.pace.block = pages * (size_t)getpagesize();
		assert_works(get(nfs_job.pace.block));
		assert_works(put(nfs_job.pace.block));
	}
	cr_assert_eq(pool.longest_list, 16);
}

TestVersions(nfs_transfers, asks_for_no_more_bytes_than_the_credits_bear)
{
	nfsd.grant = 8;
	nfs_job.pace = (struct pace){ 256 * KIB, 8 };
	assert_works(get(4 * MIB));
	cr_assert_eq(wire.most_held, 4);
	assert_works(put(4 * MIB));
	cr_assert_eq(wire.most_held, 8);
}

TestVersions(nfs_transfers, shortens_its_lists_for_a_server_that_refuses_them)
{
	for (size_t most = 1; most < 8; most += 2) {
		for (enum nfs_map map = 0; map < NFS_MAP_FMR; map++) {
			reset_nfs(most);
			nfsd.max_segments = most;
			nfs_params.map = map;
			nfs_job.pace.block = 16 * (size_t)getpagesize();
			assert_works(get(MIB + 1));
			assert_works(put(MIB + 1));
		}
	}
}

#define PHASE 200

static const uint32_t grants[] = { 32, 2, 0, 1000, 1, 64 };
static unsigned int held_at_end[ARRAY_SIZE(grants)];

static void vary_grant(void)
{
	unsigned int phase = wire.seen[NFS_WRITE] / PHASE;

	if (phase < ARRAY_SIZE(grants)) {
		nfsd.grant = grants[phase];
		held_at_end[phase] = wire.held;
	}
}

/* The wire asserts that no request goes beyond the latest grant. */
TestVersions(nfs_transfers, follows_a_grant_that_shrinks_and_grows)
{
	nfs_job.pace = (struct pace){ 512, MAX_DEPTH };
	nfsd.prepare = vary_grant;
	assert_works(put_new((ARRAY_SIZE(grants) + 1) * PHASE * 512));
	for (size_t i = 0; i < ARRAY_SIZE(grants); i++)
		cr_assert_eq(held_at_end[i], MIN(MAX(grants[i], 1), MAX_DEPTH),
			     "%u on a grant of %u", held_at_end[i], grants[i]);
	cr_assert_eq(wire.seen[CONNECT], 1);
}

TestVersions(nfs_transfers, waits_while_the_pool_is_exhausted)
{
	pool.limit = 2;
	assert_works(get(200000));
	assert_works(put(200000));
	cr_assert_eq(wire.most_held, 2);
}

static void touch_file(void)
{
	nfsd.nodes[nfsd.node_count - 1].mtime.tv_sec = wire.seen[NFS_READ];
}

static void shrink_file(void)
{
	if (wire.operation == NFS_READ)
		nfsd.nodes[nfsd.node_count - 1].size = 20000;
}

static void grow_local_file(void)
{
	if (wire.operation == NFS_COMMIT)
		cr_assert(!truncate(LOCAL, 200000));
}

TestVersions(nfs_transfers, bench_says_all_that_it_writes)
{
	const char *json;

	nfs_job.remote = EXPORT;
	nfs_job.bench.count = 2;
	nfs_job.json = stdout;
	assert_works(run_nfs(nfs_bench));
	cr_assert_eq(nfsd.bytes_written, 2 * 32768);
	json = output();
	cr_assert(strstr(json, "\"bytes\": 32768,") &&
		  strstr(json, "\"filled_bytes\": 32768 "));
}

TestVersions(nfs_transfers, fails_if_the_source_changes)
{
	nfsd.prepare = touch_file;
	assert_fails(get(100000), "changed during the copy");
	nfsd.prepare = shrink_file;
	assert_fails(get(100000), "has shrunk");
	nfsd.prepare = grow_local_file;
	assert_fails(put(100000), "changed during the copy");
}
