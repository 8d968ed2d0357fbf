use super::*;

fn try_parse(line: &str) -> Result<Options, String> {
    let environment = |name: &OsStr| (name == "HOME").then(|| "/home".into());
    match parse(shlex::split(line).unwrap().into_iter().map(OsString::from), &environment)? {
        Action::Run(options) => Ok(*options),
        _ => panic!("{line} runs no job"),
    }
}

fn same(lines: &[&str]) -> Options {
    for line in &lines[1..] {
        assert_eq!(
            format!("{:?}", try_parse(line).unwrap()),
            format!("{:?}", try_parse(lines[0]).unwrap()),
            "{line}"
        );
    }
    try_parse(lines[0]).unwrap()
}

#[test]
fn the_dialects_agree() {
    assert_eq!(
        same(&["-n 3 a", "-np 3 a", "--np=3 a", "--oversubscribe --n 3 -- a"]).segments[0].count,
        Some(3)
    );
    assert_eq!(
        same(&["-N 2 a", "--npernode 2 a", "-ppn 2 a", "--map-by ppr:2:node a"]).placement.per_node,
        Some(2)
    );
    assert_eq!(
        same(&["-x K=V=W a", "-genv K V=W a", "-genv K=V=W a"]).variables,
        [("K".into(), "V=W".into())]
    );
    same(&["-initial-errhandler mpi_errors_return a", "-x MUSTER_ERRHANDLER=mpi_errors_return a"]);
    assert_eq!(
        same(&["-iface eth1 a", "--mca btl_tcp_if_include eth1 a"]).variables[0].1,
        "eth1".into()
    );
    for line in
        ["--mca plm_rsh_agent 'ssh -p 2 : rsh' a", "-launcher ssh -launcher-exec 'ssh -p 2' a"]
    {
        let mut remote = try_parse(line).unwrap().remote;
        assert_eq!((remote.settle(Some(System::Slurm)), remote.agent.len()), (Starter::Ssh, 3));
    }
    assert_eq!(
        try_parse("-H a:4,b:2 p").unwrap().hosts,
        try_parse("-hosts a:4,b:2 p").unwrap().hosts
    );
    same(&[
        "--npersocket 2 --cpus-per-proc 3 a",
        "--map-by PPR:2:Pack:PE=3 a",
        "--ppr 2:socket,pe=3 a",
    ]);
    same(&[
        "--bind-to l2 a",
        "-binding l2ucache a",
        "--prtemca hwloc_default_binding_policy L2cache a",
    ]);
    same(&["--tag-output --timestamp-output a", "--output TAG,time a"]);
    same(&["--timeout 5 --do-not-launch a", "--rtos timeout=5,donotlaunch,recoverable=false a"]);
}

#[test]
fn a_program_s_arguments_are_not_options() {
    let options = try_parse("-x HOME -x UNSET -n 1 a -n 5 --help : -env K V -wdir /w b").unwrap();
    assert_eq!(options.segments[0].command, ["a", "-n", "5", "--help"].map(Text::from));
    assert_eq!(options.variables, [("HOME".into(), "/home".into())]);
    assert_eq!((options.segments[0].variables.len(), options.segments[1].variables.len()), (0, 1));
    assert_eq!(options.segments[1].directory.as_deref(), Some(Path::new("/w")));
}

#[test]
fn an_app_file_is_the_command_line_in_lines() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# two programs\r\n-n 2 a 'x y'\r\n\r\n-n 1\tb # last").unwrap();
    let path = file.path().display();
    same(&[
        "-l -n 2 a 'x y' : -n 1 b",
        &format!("--app {path} -l"),
        &format!("-l -configfile={path}"),
    ]);
}

#[test]
fn mistakes_are_named() {
    for (line, word) in [
        ("--frobnicate a", "--frobnicate"),
        ("-n two a", "\"two\""),
        ("-n 0 a", "\"0\""),
        ("-n 99999999 a", "1048576"),
        ("-n", "-n needs a value"),
        ("-n 2", "no program"),
        ("a : -n 2", "no program"),
        ("--bind-to shelf a", "shelf"),
        ("--bind-to gpu a", "gpu"),
        ("--map-by dist:span a", "dist"),
        ("--map-by core:inherit a", "inherit"),
        ("--map-by ppr:2 a", "ppr:N:LEVEL"),
        ("--map-by rankfile a", "file=PATH"),
        ("--map-by seq a", "host file"),
        ("--mca rmaps mindist a", "--mca rmaps"),
        ("--cpu-set 3-1 a", "3-1"),
        ("-membind nexttouch a", "nexttouch"),
        ("--rtos autorestart a", "autorestart is not supported"),
        ("--timeout nan a", "seconds"),
        ("--keep-mpi=no a", "no value"),
        ("--hostfile /nonexistent a", "/nonexistent"),
    ] {
        let complaint = try_parse(line).unwrap_err();
        assert!(complaint.contains(word) && !complaint.contains('\n'), "{line}: {complaint}");
    }
}

#[test]
fn a_file_of_options_is_the_command_line_too() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# ours\r\n-x K=V --mca k 'v w'\r\nrmaps_base_mapping_policy = node")
        .unwrap();
    same(&["-x K=V --mca k 'v w' --bynode a", &format!("--tune={} a", file.path().display())]);
}

#[test]
fn variables_can_be_extended() {
    let options =
        try_parse("--prepend-env HOME[,] a --append-env HOME b --append-env NEW c p").unwrap();
    assert_eq!(
        options.variables[1..],
        [("HOME".into(), "a,/home:b".into()), ("NEW".into(), "c".into())]
    );
}

#[test]
fn every_variable_stands_for_a_flag() {
    use vocabulary::{MCA_PREFIXES, PARAMETERS, VARIABLES};
    let open_mpi = PARAMETERS
        .iter()
        .flat_map(|it| it.0.split(' '))
        .map(|it| format!("{}{it}", MCA_PREFIXES[0]));
    for name in open_mpi.chain(VARIABLES.iter().flat_map(|it| it.0.split(' ')).map(String::from)) {
        let environment = |wanted: &OsStr| (wanted == &*name).then(|| "?".into());
        match parse(["a".into()], &environment) {
            Err(complaint) => assert!(!complaint.contains("unknown"), "{name}: {complaint}"),
            // Open MPI's other starters leave the choice to the allocation.
            Ok(_) if name.ends_with("_plm") => {}
            Ok(Action::Run(options)) => {
                assert_ne!(
                    format!("{options:?}"),
                    format!("{:?}", try_parse("a").unwrap()),
                    "{name}"
                )
            }
            Ok(_) => panic!("{name} runs no job"),
        }
    }
}
