# Java from JAVA_HOME or SDKMAN, with Maven's and Gradle's caches kept between calls.
preset:
  name: java
  kind: toolchain
  description: Java, with caches for Maven and Gradle
  parameters:
    - {name: jdk, type: directory, env: JAVA_HOME}
    - {name: sdkman, type: directory, env: SDKMAN_DIR, default: ~/.sdkman}
presets: [user-tools]
filesystem_policy:
  # Only the programs, as Maven's and Gradle's settings beside them hold passwords.
  read_only: ["${jdk}", "${sdkman}/candidates", ~/.jdks, ~/.jenv, ~/.m2/toolchains.xml, ~/.m2/wrapper/dists, ~/.gradle/wrapper/dists]
environment:
  pass: [JAVA_HOME, JENV_VERSION]
  set:
    MAVEN_OPTS: "-Dmaven.repo.local=${cache}/maven"
    MAVEN_USER_HOME: "${cache}/maven-home"
    GRADLE_USER_HOME: "${cache}/gradle"
