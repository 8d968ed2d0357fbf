#!/bin/bash
# module.sh INIT MODULEFILES PREFIX: loads Muster's module, builds and runs a program, and unloads it.
init=$1 modulefiles=$2 prefix=$3
set --

paths() {
    echo "$PATH ${LD_LIBRARY_PATH-} ${PKG_CONFIG_PATH-} ${MPI_HOME-}"
}

expect() {
    [ "$1" = "$2" ] || { echo "expected \"$2\", but got \"$1\"" && exit 1; }
}

# shellcheck disable=SC1090 # it belongs to Environment Modules or Lmod
. "$init"
module use "$modulefiles"
before=$(paths)
module load muster

expect "$(command -v mpiexec)" "$prefix/bin/mpiexec"
expect "$MPI_HOME" "$prefix"
expect "$(man -w mpiexec)" "$prefix/share/man/man1/mpiexec.1"
expect "$(man -w man | grep -c /usr/share/man/)" 1
expect "$(pkg-config --libs-only-l mpi-c | xargs)" -lmpi_abi
mpicc "${0%/*}/greet.c" -o greet
expect "$(mpiexec -n 2 ./greet | xargs)" "1 Muster 1 Muster"

# Like a prebuilt program, this one has no run path, and here no launcher.
cc -I"$prefix/include/openmpi" "${0%/*}/greet.c" -L"$prefix/lib/openmpi" -lmpi -o prebuilt
expect "$(./prebuilt)" "0 Muster"

module unload muster
expect "$(paths)" "$before"
