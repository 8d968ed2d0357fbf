#!/bin/sh
# Runs the @LANGUAGE@ compiler with the flags that an MPI program needs.
#
#   -show                              print the command instead of running it
#   --showme:compile|link              print only Muster's flags
#   --showme:command|incdirs|libdirs|libs|version
#   -cc=|-cxx=|-fc=COMMAND             run another compiler
#   -profile=NAME                      link libNAME ahead of MPI
#
# MUSTER_ABI is standard, mpich or openmpi; unset, it is @DEFAULT@.
# MUSTER_CC, MUSTER_CXX and MUSTER_FC name another compiler, as do Open MPI's and MPICH's variables.
# Every other argument goes to the compiler.
set -euf

self=$(readlink -f -- "$0")
prefix=${self%/*/*}

fail() {
    printf '%s\n' "${0##*/}: $1" >&2
    exit 1
}

# Prints the arguments as one line that a shell, CMake and Meson all read back.
show() {
    line=
    for word; do
        case $word in
        -[IL]*) flag=${word%"${word#??}"} ;;
        -Wl,*) flag=-Wl, ;;
        *) flag= ;;
        esac
        case $word in
        '' | *[!A-Za-z0-9_+=:,./@%-]*)
            word=$flag\"$(printf '%s\n' "${word#"$flag"}" | sed 's/["$`\\]/\\&/g')\"
            ;;
        esac
        line="${line:+$line }$word"
    done
    printf '%s\n' "$line"
}

# Takes an ABI's folders of headers and of libraries, and the libraries' names.
use() {
    incdir=$prefix/$1 libdir=$prefix/$2
    shift 2
    libraries=$*
}

# Sets $compiler from the first of the peers' variables that has a value.
find_compiler() {
    for ending; do
        for peer in OMPI MPICH I_MPI; do
            [ -n "$compiler" ] || eval "compiler=\${${peer}_$ending:-}"
        done
    done
    eval "own_compiler=\${MUSTER_$1:-}"
}

is_self() {
    [ "$(readlink -f -- "$(command -v "${1%% *}")")" = "$self" ]
}

# Programs that include mpif.h pass buffers of several types to one procedure. gfortran before 10,
# such as RHEL 8's, allows that and does not know the flag.
refuses_mismatch() {
    ! is_self "$1" && ! $1 -dumpversion 2>/dev/null | grep -qx '[4-9]\(\..*\)*'
}

abi=${MUSTER_ABI:-@DEFAULT@} compiler='' own_compiler='' tools=''
find_compiler @VARIABLES@
run=exec query='' input=no link=yes
for argument; do
    shift
    case $argument in
    -show | --show | -showme | --showme | -compile[-_]info | -link[-_]info) run=show input=yes ;;
    -showme:* | --showme:*) query=${argument#*:} ;;
    -show-compile-info) query=compile ;;
    -show-link-info) query='link' ;;
    -cc=* | -cxx=* | -CC=* | -fc=* | -f77=* | -f90=*) compiler=${argument#*=} own_compiler= ;;
    -profile=*) tools="$tools -l${argument#*=}" ;;
    -mpi[-_]abi) abi=standard ;;
    -echo) set -x ;;
    -nativelinking | --openmpi:linkall) ;;
    -static-mpi | -static_mpi) fail "$argument: Muster has only shared libraries" ;;
    -config=*) fail "$argument: Muster's wrappers have no configuration files" ;;
    *)
        case $argument in
        -c | -S | -E | -M | -MM | -fsyntax-only) link=no ;;
        - | [!-]*) input=yes ;;
        esac
        set -- "$@" "$argument"
        ;;
    esac
done

case $abi in
standard) use @standard@ ;;
mpich) use @mpich@ ;;
openmpi) use @openmpi@ ;;
*) fail "MUSTER_ABI is \"$abi\", but must be standard, mpich or openmpi" ;;
esac

compiler=${compiler:-@COMPILER@}
case $compiler in
*gfortran*) ! refuses_mismatch "$compiler" || compiler="$compiler -fallow-argument-mismatch" ;;
esac
compiler=${own_compiler:-$compiler}
flags="${OMPI_CPPFLAGS:-} $(printenv @FLAGS_VARIABLE@ || true)"

# shellcheck disable=SC2086 # each of these may be several words, as in "ccache gcc"
{
    case $query in
    '') ;;
    link) input=yes link=yes ;;
    compile) show "-I$incdir" $flags ;;
    command) show $compiler ;;
    incdirs) show "$incdir" ;;
    libdirs | libdirs_static) show "$libdir" ;;
    libs | libs_static) show $libraries ;;
    version) echo "Muster @VERSION@" ;;
    help) sed -n '2,/^set/s/^# \{0,1\}//p' "$self" ;;
    *) fail "--showme:$query is no query; --showme:help lists them" ;;
    esac
    [ "${query:-link}" = link ] || exit 0

    # A question such as --version must not turn into a link.
    if [ $input = yes ] && [ $link = yes ]; then
        set -- "$@" "-L$libdir" -Wl,-rpath "-Wl,$libdir" ${OMPI_LDFLAGS:-} $tools
        for library in $libraries; do
            set -- "$@" "-l$library"
        done
        set -- "$@" ${OMPI_LIBS:-}
    fi
    if [ -n "$query" ]; then
        show "$@"
    elif [ $run = exec ] && is_self "$compiler"; then
        fail "the compiler, $compiler, is this wrapper itself"
    else
        $run $compiler "-I$incdir" $flags "$@"
    fi
}
