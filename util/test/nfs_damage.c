/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Replies that are truncated, too long, or untrue. */
#include "test/mutate.h"
#include "test/nfs_client.h"

SUITE(nfs_damage, set_up_nfs);

/* The words of a reply to READ that has one segment, and of one to WRITE. */
enum {
	XID = 0,
	VERSION = 1,
	TYPE = 3,
	READ_LIST = 4,
	SEGMENTS = 6,
	KEY = 7,
	WRITTEN = 8,
	RPC_XID = 13,
	VERIFIER_LEN = 17,
	ACCEPTANCE = 18,
	STATUS = 19,
	READ_COUNT = 42,
	DATA_LEN = 44,
	WRITE_COUNT = 16,
};

static struct lie {
	unsigned int procedure, word;
	uint32_t value;
	const char *reason;
} lie;

static void tell_lie(void *bytes, size_t *len)
{
	if (wire.operation == lie.procedure)
		((uint32_t *)bytes)[lie.word] = htonl(lie.value);
}

Test(nfs_damage, names_what_is_wrong_with_a_reply)
{
	static const struct lie lies[] = {
		{ NFS_READ, XID, 5, "a call that was not made" },
		{ NFS_READ, VERSION, 2, "malformed RPC-over-RDMA" },
		{ NFS_READ, TYPE, 1, "malformed RPC-over-RDMA" },
		{ NFS_READ, TYPE, 4, "refused a call's chunk list" },
		{ NFS_READ, READ_LIST, 1, "malformed RPC-over-RDMA" },
		{ NFS_READ, SEGMENTS, UINT32_MAX, "malformed RPC-over-RDMA" },
		{ NFS_READ, KEY, 1, "malformed RPC-over-RDMA" },
		{ NFS_READ, WRITTEN, 101, "malformed RPC-over-RDMA" },
		{ NFS_READ, WRITTEN, 99, "malformed NFS" },
		{ NFS_READ, RPC_XID, 5, "malformed RPC reply" },
		{ NFS_READ, VERIFIER_LEN, 404, "malformed RPC reply" },
		{ NFS_READ, ACCEPTANCE, GARBAGE_ARGS, "refused a call" },
		{ NFS_READ, STATUS, (uint32_t)-EAGAIN, "malformed NFS" },
		{ NFS_READ, STATUS, 12345, "NFS error 12345" },
		{ NFS_READ, READ_COUNT, 101, "malformed NFS" },
		{ NFS_READ, DATA_LEN, 99, "malformed NFS" },
		{ NFS_WRITE, WRITE_COUNT, 101, "malformed NFS" },
		{ NFS_WRITE, WRITE_COUNT, 0, "writes none" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lies); i++) {
		reset_nfs(i);
		lie = lies[i];
		wire.tamper = tell_lie;
		assert_fails(lie.procedure == NFS_READ ? get(100) : put(100),
			     lie.reason);
		cr_assert(!nfsd_draft());
	}
}

TestVersions(nfs_damage, refuses_a_repeated_reply)
{
	nfs_job.pace.depth = 1;
	script(NFS_READ, 1, 1, ANSWER_TWICE);
	assert_fails(get(100000), "a call that was not made");
}

static unsigned int cut_procedure;
static size_t cut_len, whole_len;

static void cut(void *bytes, size_t *len)
{
	if (wire.operation == cut_procedure) {
		whole_len = *len;
		*len = cut_len;
	}
}

TestVersions(nfs_damage, notices_a_reply_that_is_cut_anywhere)
{
	static const unsigned int procedures[] = {
		NFS_GETATTR, NFS_LOOKUP, NFS_ACCESS, NFS_FSINFO,
		NFS_READ,    NFS_WRITE,	 NFS_COMMIT,
	};

	for (size_t i = 0; i < ARRAY_SIZE(procedures); i++) {
		cut_procedure = procedures[i];
		for (cut_len = 7; cut_len == 7 || cut_len < whole_len;
		     cut_len += 4) {
			reset_nfs(i);
			wire.tamper = cut;
			assert_fails(cut_procedure == NFS_READ ? get(100) :
								 put(100),
				     "malformed");
		}
	}
}

static void inflate(void *bytes, size_t *len)
{
	if (wire.operation == NFS_READ)
		*len = LINK_MAX_REPLY + 4;
}

TestVersions(nfs_damage, gives_up_on_replies_that_are_too_long)
{
	wire.tamper = inflate;
	assert_fails(get(100),
		     "no answer from the fake for 10 s: a reply is too long");
}

/* get() and put() assert what must hold. */
static int download_trial(unsigned int seed)
{
	nfsd_add(EXPORT "/link", NFS_SYMLINK, "file", 4);
	nfs_job.remote = EXPORT "/link";
	return get(40001);
}

static int upload_trial(unsigned int seed)
{
	return put(40001);
}

static int creation_trial(unsigned int seed)
{
	return put_new(40001);
}

static int list_trial(unsigned int seed)
{
	char path[] = EXPORT "/name?";
	int err;

	for (const char *last = "abcdefg"; *last; last++) {
		path[sizeof(path) - 2] = *last;
		nfsd_add(path, NFS_FILE, "", 0);
	}
	nfs_job.remote = EXPORT;
	nfs_job.long_list = true;
	nfs_job.json = seed % 2 ? stdout : NULL;
	err = run_nfs(nfs_ls);
	cr_assert(!*output() || !err, "part of a listing, with seed %u", seed);
	return err;
}

TestVersions(nfs_damage, mutated_download)
{
	mutate(reset_nfs, download_trial);
}

TestVersions(nfs_damage, mutated_upload)
{
	mutate(reset_nfs, upload_trial);
}

TestVersions(nfs_damage, mutated_creation)
{
	mutate(reset_nfs, creation_trial);
}

TestVersions(nfs_damage, mutated_listing)
{
	mutate(reset_nfs, list_trial);
}
