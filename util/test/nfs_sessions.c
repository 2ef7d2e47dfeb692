/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* NFS 4's negotiation, slots, lease and recovery. */
#include "test/library.h"

#define EXCHANGE_ID (NFS4 + OP_EXCHANGE_ID)
#define CREATE_SESSION (NFS4 + OP_CREATE_SESSION)

static void set_up_version4(void)
{
	served_versions = NFS_V4_1;
	set_up_nfs();
	nfsd_add(REMOTE, NFS_FILE, sample(MIB), MIB);
}

SUITE(nfs_sessions, set_up_version4);

Test(nfs_sessions, negotiates_the_version)
{
	static const struct {
		unsigned int served;
		bool has_no_mount;
		const char *arguments, *protocol;
		unsigned int mounts;
	} cases[] = {
		{ NFS_V3 | NFS_V4, false, "", "NFS 3", 1 },
		{ NFS_V3 | NFS_V4, true, "", "NFS 4.2", 1 },
		{ NFS_V3 | NFS_V4, false, "&version=4", "NFS 4.2", 0 },
		{ NFS_V3 | NFS_V4, false, "&version=4.1", "NFS 4.1", 0 },
		{ NFS_V4, false, "", "NFS 4.2", 0 },
		{ NFS_V4_1, false, "", "NFS 4.1", 0 },
	};
	char url[100];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		nfsd.versions = cases[i].served;
		nfsd.has_no_mount = cases[i].has_no_mount;
		nfsd.mounts = 0;
		snprintf(url, sizeof(url), FILE_URL "%s", cases[i].arguments);
		open_handle(url, O_RDONLY);
		cr_assert_str_eq(rdmastor_get_info(handle)->protocol,
				 cases[i].protocol);
		cr_assert_eq(nfsd.mounts, cases[i].mounts);
		expect_sample(0, 1000, 0);
		close_handle();
	}
	open_fails(FILE_URL "&version=3", O_RDONLY, EPROTONOSUPPORT,
		   "does not serve NFS 3");
	open_fails(FILE_URL "&version=4.2", O_RDONLY, EPROTONOSUPPORT,
		   "does not serve NFS 4.2");
	nfsd.versions = NFS_V3;
	nfsd.has_no_mount = true;
	open_fails(FILE_URL, O_RDONLY, ECONNREFUSED, "no mount service");
}

static int remove_remote(struct nfs *nfs, const struct nfs_job *job)
{
	const char *const sources[] = { REMOTE };
	struct nfs_job own = *job;

	own.sources = sources;
	own.source_count = 1;
	return nfs_remove_all(nfs, &own);
}

/* Were the REMOVE carried out again, it would take this file too. */
static void add_successor(void)
{
	if (wire.operation == NFS_REMOVE && wire.seen[NFS_REMOVE] == 2)
		nfsd_add(REMOTE, NFS_FILE, "new", 3);
}

Test(nfs_sessions, a_call_whose_reply_is_lost_is_carried_out_once)
{
	script(NFS_REMOVE, 1, 1, LOSE_REPLY);
	nfsd.prepare = add_successor;
	assert_works(run_nfs(remove_remote));
	cr_assert(nfsd_holds(REMOTE, "new", 3));
	cr_assert(nfsd.replays == 1 && wire.seen[EXCHANGE_ID] == 2);
}

Test(nfs_sessions, a_replayed_refusal_is_not_taken_for_success)
{
	script(NFS_REMOVE, 1, 1, LOSE_REQUEST);
	script(NFS_REMOVE, 2, 2, NFS_NOENT);
	assert_fails(run_nfs(remove_remote), "No such file");
}

Test(nfs_sessions, keeps_to_the_slots_that_the_server_grants_and_wants)
{
	nfs_job.pace = (struct pace){ 512, 32 };
	nfsd.slots = 5;
	assert_works(get(100000));
	cr_assert_eq(wire.most_held, 5);
	nfsd.slots = 64;
	nfsd.wanted_slots = 7;
	assert_works(get(100000));
	cr_assert_eq(wire.most_held, 7);
}

Test(nfs_sessions, renews_its_lease_while_it_is_idle_and_leaves_no_state)
{
	open_handle(FILE_URL, O_RDWR);
	for (int i = 0; i < 20; i++) {
		wire_idle(handle, LEASE_SECONDS / 2.0);
		cr_assert_lt(now() - nfsd.renewed_at, LEASE_SECONDS / 2.0);
	}
	cr_assert(nfsd.open_files == 1 && nfsd.has_client);
	close_handle();
	cr_assert(!nfsd.open_files && !nfsd.has_client);
}

Test(nfs_sessions, reclaims_its_file_unasked_and_so_need_not_wait_out_the_grace)
{
	double began;

	open_handle(FILE_URL, O_RDWR);
	nfsd.grace_seconds = 2 * TIMEOUT;
	nfsd_restart();
	began = now();
	wire_idle(handle, 1);
	cr_assert_eq(nfsd.reclaims, 1);
	cr_assert_eq(write_sample(0, 1000, 7, 0), 0);
	cr_assert_lt(now() - began, 2);
	close_handle();
	cr_assert(!nfsd.open_files && !nfsd.has_client);
}

Test(nfs_sessions, waits_out_a_grace_period_that_is_longer_than_the_timeout)
{
	nfsd.grace_seconds = 1.5 * TIMEOUT;
	nfsd_restart();
	assert_works(get(1000));
	nfsd.grace_seconds = 10 * TIMEOUT;
	nfsd_restart();
	assert_fails(get(1000), "grace period");
}

Test(nfs_sessions, opens_its_file_again_after_its_state_has_expired)
{
	open_handle(FILE_URL, O_RDWR);
	lose_state(false);
	expect_sample(0, 1000, 0);
	cr_assert(!nfsd.reclaims && nfsd.open_files == 1);
	script(NFS_READ, 3, 3, NFS4_ADMIN_REVOKED);
	expect_sample(0, 1000, 0);
	close_handle();
}

Test(nfs_sessions, recovers_from_a_mishap_at_each_step_of_a_recovery)
{
	static const unsigned int steps[] = { EXCHANGE_ID, CREATE_SESSION,
					      NFS4 + OP_OPEN,
					      NFS4 + OP_RECLAIM_COMPLETE };
	static const int effects[] = { LOSE_REQUEST, LOSE_REPLY, RESTART,
				       IGNORE, NFS_JUKEBOX };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(effects); j++) {
			unsigned int next;

			reset_nfs(j);
			nfsd_add(REMOTE, NFS_FILE, sample(1000), 1000);
			open_handle(FILE_URL, O_RDWR);
			next = wire.seen[steps[i]] + 1;
			script(steps[i], next, next, effects[j]);
			nfsd_restart();
			expect_sample(0, 1000, 0);
			cr_assert(wire.seen[steps[i]] > next &&
				  nfsd.open_files == 1);
			close_handle();
		}
	}
}

Test(nfs_sessions, a_refused_recovery_fails_the_requests_and_is_tried_again)
{
	struct rdmastor_completion done;

	open_handle(FILE_URL, O_RDWR);
	script(CREATE_SESSION, 2, 2, NFS_NOSPC);
	lose_state(false);
	submit((struct rdmastor_request){ .op = RDMASTOR_FLUSH });
	done = reap();
	cr_assert(done.status && strstr(done.reason, "open an NFS 4 session"));
	cr_assert_eq(flush_handle(), 0);
	close_handle();
}

/* The server asserts that no sequence number is skipped. */
Test(nfs_sessions, a_slot_whose_call_was_given_up_is_not_used_again)
{
	open_handle(FILE_URL, O_RDWR);
	script(NFS_WRITE, 1, 3, IGNORE);
	cr_assert_eq(write_sample(0, 1000, 1, 0), -ETIMEDOUT);
	cr_assert_eq(write_sample(0, 1000, 2, 0), 0);
	expect_sample(0, 1000, 2);
	cr_assert_eq(wire.seen[CREATE_SESSION], 2);
	close_handle();
}

Test(nfs_sessions, a_lease_renewal_does_not_use_up_the_time_of_a_request)
{
	double began;

	open_handle(FILE_URL, O_RDWR);
	wire.is_cut[0] = true;
	wire_idle(handle, 7);
	began = now();
	cr_assert_eq(flush_handle(), -ETIMEDOUT);
	cr_assert_gt(now() - began, TIMEOUT - 1);
	close_handle();
}

Test(nfs_sessions, other_traffic_does_not_hide_a_dropped_call)
{
	struct rdmastor_completion done = { 0 };
	const double began = now();

	open_handle(FILE_URL, O_RDWR);
	script(NFS_WRITE, 1, 1, IGNORE);
	submit((struct rdmastor_request){
		.op = RDMASTOR_WRITE, .buffer = "x", .length = 1 });
	while (!done.length) {
		submit((struct rdmastor_request){ .op = RDMASTOR_FLUSH });
		wire_idle(handle, 0.5);
		done = reap();
		cr_assert(!done.status && now() - began < 2 * TIMEOUT);
	}
	close_handle();
}
