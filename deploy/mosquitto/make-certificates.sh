#!/bin/sh
# Write broker.pem and broker.key for the given names, and an authority (ca.pem, ca.key) if this
# folder has none. Run it again to renew: clients keep their ca.pem.
set -eu
[ $# -gt 0 ] || { echo "usage: $0 HOST_NAME_OR_ADDRESS..." >&2; exit 2; }

names=
for name; do
    case $name in
        *:*) kind=IP ;;
        *[!0-9.]*) kind=DNS ;;
        *) kind=IP ;;
    esac
    names=${names:+$names,}$kind:$name
done

umask 077
[ -f ca.pem ] || openssl req -x509 -newkey rsa:3072 -noenc -days 7305 -keyout ca.key -out ca.pem \
    -subj "/CN=meltwatch authority" -addext keyUsage=critical,keyCertSign,cRLSign
openssl req -x509 -newkey rsa:2048 -noenc -days 1826 -keyout broker.key -out broker.pem \
    -CA ca.pem -CAkey ca.key -subj "/CN=meltwatch broker" -addext "subjectAltName=$names" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth
chmod 644 ca.pem broker.pem
