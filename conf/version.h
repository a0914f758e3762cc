#ifndef CONF_VERSION_H
#define CONF_VERSION_H

#define MERGEPROXY_VERSION "0.1.0"

#endif
