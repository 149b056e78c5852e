TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
ODD_IDS = ["a/b/c", "4C +12.3", "Véron α 🔭", "50% #1?&x=y", "=1+cmd()", "007", HOSTILE, ".."]
