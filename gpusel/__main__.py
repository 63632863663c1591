from gpusel.cli import main

# A local cluster's workers import this module too.
if __name__ == "__main__":
    main()
