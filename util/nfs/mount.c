/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/mount.h"

#include <stdio.h>

#define MOUNT_PROGRAM 100005
#define MOUNT_VERSION 3
#define LONGEST_PATH 1024
/* A list with no end would otherwise be read for ever. */
#define MAX_LIST_BYTES (64 * MIB)

enum {
	MOUNT_MNT = 1,
	MOUNT_UMNT = 3,
	MOUNT_EXPORT = 5,
};

struct mount {
	const char *host, *path;
	CLIENT *client;
	struct timeval timeout;

	/* The best export so far, as the server spells it; empty if none. */
	char export[LONGEST_PATH + 1];
	size_t export_len;
	/* The first few, for a message. */
	char offered[256];

	uint32_t status;
	struct nfs_handle root;
};

typedef bool_t (*mount_coder)(XDR *xdr, struct mount *mount);

static void consider(struct mount *mount, const char *export)
{
	size_t len = strlen(export), used = strlen(mount->offered);

	if (used + len + 2 < sizeof(mount->offered)) {
		mount->offered[used] = ' ';
		memcpy(mount->offered + used + 1, export, len + 1);
	}
	while (len && export[len - 1] == '/')
		len--;
	if (*export != '/' || strncmp(export, mount->path, len) != 0 ||
	    (mount->path[len] && mount->path[len] != '/') ||
	    (*mount->export && len <= mount->export_len))
		return;
	snprintf(mount->export, sizeof(mount->export), "%s", export);
	mount->export_len = len;
}

/* Takes a list's next name, or says in *@more that the list has ended. */
static bool_t get_item(XDR *xdr, char *name, bool_t *more, size_t *total)
{
	if (!xdr_bool(xdr, more) || !*more)
		return !*more;
	return xdr_string(xdr, &name, LONGEST_PATH) &&
	       (*total += strlen(name) + 8) < MAX_LIST_BYTES;
}

static bool_t get_exports(XDR *xdr, struct mount *mount)
{
	char name[LONGEST_PATH + 1];
	size_t total = 0;

	for (;;) {
		bool_t more = TRUE;

		if (!get_item(xdr, name, &more, &total))
			return FALSE;
		if (!more)
			return TRUE;
		consider(mount, name);
		/* Whom it is exported to. */
		while (more)
			if (!get_item(xdr, name, &more, &total))
				return FALSE;
	}
}

static bool_t put_export(XDR *xdr, struct mount *mount)
{
	char *export = mount->export;

	return xdr_string(xdr, &export, LONGEST_PATH);
}

static bool_t get_root(XDR *xdr, struct mount *mount)
{
	char *bytes = mount->root.bytes;
	u_int len = 0;
	bool_t is_whole = xdr_uint32_t(xdr, &mount->status) &&
			  mount->status <= INT_MAX &&
			  (mount->status ||
			   xdr_bytes(xdr, &bytes, &len, NFS_HANDLE_SIZE));

	mount->root.len = len;
	return is_whole;
}

static bool_t nothing(XDR *xdr, struct mount *mount)
{
	return TRUE;
}

static enum clnt_stat call(struct mount *mount, rpcproc_t procedure,
			   mount_coder put, mount_coder get)
{
	return clnt_call(mount->client, procedure, (xdrproc_t)put, mount,
			 (xdrproc_t)get, mount, mount->timeout);
}

static int cannot_ask(const struct mount *mount, enum clnt_stat result)
{
	return fail("cannot ask the mount service of %s: %s", mount->host,
		    clnt_sperrno(result));
}

static int find_root(struct mount *mount)
{
	enum clnt_stat result = call(mount, MOUNT_EXPORT, nothing, get_exports);

	if (result)
		return cannot_ask(mount, result);
	if (!*mount->export)
		return fail("%s is in none of the exports of %s%s%s",
			    mount->path, mount->host,
			    *mount->offered ? ":" : "", mount->offered);
	result = call(mount, MOUNT_MNT, put_export, get_root);
	if (result)
		return cannot_ask(mount, result);
	if (mount->status == NFS_ACCES)
		return fail(
			"cannot mount %s: %s; it must be exported to this host, and with \"insecure\" unless you are root",
			mount->export, strerror(EACCES));
	/* The handle stays good. This only takes us off the list of clients. */
	if (!mount->status)
		call(mount, MOUNT_UMNT, put_export, nothing);
	return nfs_check((int)mount->status, "mount", mount->export);
}

int mount_export(const char *host, const char *path, double timeout,
		 struct nfs_handle *root, size_t *export_len)
{
	struct mount mount = { .host = host,
			       .path = path,
			       .timeout = { .tv_sec = (time_t)timeout } };
	AUTH *auth = authunix_create_default();
	int err;

	if (!auth)
		return fail("cannot make RPC credentials");
	mount.client = clnt_create_timed(host, MOUNT_PROGRAM, MOUNT_VERSION,
					 "tcp", &mount.timeout);
	if (mount.client) {
		mount.client->cl_auth = auth;
		err = find_root(&mount);
		clnt_destroy(mount.client);
	} else {
		err = fail("cannot reach the mount service of %s",
			   clnt_spcreateerror(host));
	}
	auth_destroy(auth);
	*root = mount.root;
	*export_len = mount.export_len;
	return err;
}
