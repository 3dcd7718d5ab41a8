"""`python -m hpc_ner.submit grid ...`: the same command line as `hpc-ner`."""

from hpc_ner.cli import main

if __name__ == "__main__":
    main()
