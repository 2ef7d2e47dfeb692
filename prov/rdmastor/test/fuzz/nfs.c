/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes what rdmastor-nfs is told: the server's private data, RPC-over-RDMA
 * headers, and the replies of NFS and MOUNT. A command must end, give a reason
 * if it fails, and leave no key, page or draft. get() and put() check the
 * files.
 */
#include "fuzz/liar.h"
#include "nfs/mount.h"
#include "test/nfs_client.h"

#define FILE_SIZE 9001
#define MOUNT_MNT 1
#define MOUNT_EXPORT 5

static void tamper(void *bytes, size_t *len)
{
	uint32_t xid;

	/* A reply in another call's name would revoke a key that is in use. */
	memcpy(&xid, bytes, sizeof(xid));
	liar_damage(bytes, len, LINK_MESSAGE_SIZE);
	if (wire.held > 1)
		memcpy(bytes, &xid, sizeof(xid));
}

/* MOUNT goes through libtirpc, whose client is replaced: there is no socket. */

static void put_exports(struct coder *out)
{
	static const char *const exports[] = { "/exp", EXPORT "/", "/other" };

	for (size_t i = 0; i < ARRAY_SIZE(exports); i++) {
		put32(out, true);
		put_text(out, exports[i]);
		put32(out, true);
		put_text(out, "192.0.2.0/24");
		put32(out, false);
	}
	put32(out, false);
}

static void put_root(struct coder *out)
{
	struct nfs_handle root;
	size_t export_len;

	/* This is the fake server's. */
	mount_export(NULL, EXPORT, false, &root, &export_len);
	put32(out, 0);
	put_bytes(out, root.bytes, root.len);
}

static enum clnt_stat call_mount(CLIENT *client, rpcproc_t procedure,
				 xdrproc_t put_call, void *arguments,
				 xdrproc_t get_reply, void *results,
				 struct timeval timeout)
{
	uint32_t words[LINK_MESSAGE_SIZE / 4];
	struct coder coder;
	size_t len;

	coder_open(&coder, words, sizeof(words), XDR_ENCODE);
	REQUIRE(put_call(&coder.xdr, arguments));
	coder_open(&coder, words, sizeof(words), XDR_ENCODE);
	if (procedure == MOUNT_EXPORT)
		put_exports(&coder);
	else if (procedure == MOUNT_MNT)
		put_root(&coder);
	len = coder_used(&coder);
	if (len)
		liar_damage(words, &len, sizeof(words));
	coder_open(&coder, words, len, XDR_DECODE);
	return get_reply(&coder.xdr, results) ? RPC_SUCCESS : RPC_CANTDECODERES;
}

static void close_mount(CLIENT *client)
{
	free(client);
}

__typeof__(clnt_create_timed) __wrap_clnt_create_timed;

CLIENT *__wrap_clnt_create_timed(const char *host, const rpcprog_t program,
				 const rpcvers_t version, const char *network,
				 const struct timeval *timeout)
{
	static struct clnt_ops ops = { .cl_call = call_mount,
				       .cl_destroy = close_mount };
	CLIENT *client = allocate(1, sizeof(*client));

	client->cl_ops = &ops;
	return client;
}

/* The commands */

static int get_file(void)
{
	if (choose(2)) {
		nfsd_add(EXPORT "/link", NFS_SYMLINK, "./x/../file", 11);
		nfsd_add(EXPORT "/x", NFS_DIRECTORY, "", 0);
		nfs_job.remote = EXPORT "/link";
	}
	return get(FILE_SIZE);
}

static int put_file(void)
{
	return choose(2) ? put(FILE_SIZE) : put_new(FILE_SIZE);
}

static int list_folder(void)
{
	static const char *const names[] = { EXPORT "/file", EXPORT "/..",
					     EXPORT "/caf\xc3\xa9",
					     EXPORT "/a name of some length" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		nfsd_add(names[i], NFS_FILE, "", 0);
	nfs_job.remote = choose(4) ? EXPORT : REMOTE;
	nfs_job.long_list = true;
	return run_nfs(nfs_ls);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int (*const commands[])(void) = { get_file, put_file,
						 list_folder };
	static const unsigned int upset[] = { NFS_READ, NFS_WRITE, NFS_CREATE,
					      NFS_RENAME };
	int (*command)(void);
	int err;

	liar_start(data, size);
	reset_nfs(input.seed);
	wire.tamper = tamper;
	command = CHOOSE_FROM(commands);
	nfs_job.json = choose(2) ? stdout : NULL;
	nfs_job.map = choose(2) ? NFS_MAP_CHUNKS : NFS_MAP_FMR;
	nfs_job.pace = (struct pace){ 8 * KIB, 1 + choose(2) };
	if (choose(4) == 3)
		script(CHOOSE_FROM(upset), 1, 1, LOSE_REPLY);
	else if (choose(4) == 3)
		script(CHOOSE_FROM(upset), 1, 1, NFS_JUKEBOX);
	err = command();
	REQUIRE(!err || liar_has_lied(), "%s", reason());
	check_output(err, nfs_job.json);
	return 0;
}
