/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The MOUNT protocol, version 3, which runs over TCP. */
#ifndef LIB_NFS_MOUNT_H
#define LIB_NFS_MOUNT_H

#include "lib/nfs/client.h"

#define ABOVE_EXPORTS 1

/*
 * Finds the longest export that holds @path, which is absolute and plain. Gives
 * its handle, and how many bytes of @path name it. If @may_be_above, it returns
 * ABOVE_EXPORTS for a folder that is in no export but on the way to one. A
 * failure is negative, and in last_error.
 */
int mount_export(const struct client *client, const char *path,
		 bool may_be_above, struct nfs_handle *root,
		 size_t *export_len);

/*
 * tcp.c. libtirpc's own connects take no time-out. NULL after a failure, which
 * is in last_error.
 */
CLIENT *tcp_connect(const char *host, uint16_t port, rpcprog_t program,
		    rpcvers_t version, struct timeval timeout);

#endif
